/* What the fuzzers share. They state what must hold with assert, which every build keeps. */
#ifndef FV_TESTS_FUZZ_SUPPORT_H
#define FV_TESTS_FUZZ_SUPPORT_H

#include <assert.h>

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* Whether `status` is FOVEA_OK. If not, checks that the error can be shown to a user as it is. */
bool fuzz_succeeded(fovea_status status, const fovea_error *err);

/* A folder of this process's own, which is removed with its files at exit. */
const char *fuzz_folder(void);
/* The path of a file there, valid until the next call. */
const char *fuzz_path(const char *name);
const char *fuzz_write(const char *name, const void *data, size_t bytes);
/* Links the files of a golden model that match `pattern` into that folder, or unless `present` removes them.
 * `kind` is the model's folder in tests/golden. False if that failed for any. */
bool fuzz_link(const char *kind, const char *model, const char *pattern, bool present);

/* Reads the first and the last byte, so that a sanitizer sees whether they may be read. */
void fuzz_touch(const void *data, size_t bytes);

#endif
