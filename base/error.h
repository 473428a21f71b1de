#ifndef FV_BASE_ERROR_H
#define FV_BASE_ERROR_H

#include <fovea/error.h>

#include "base/common.h"

FV_BEGIN_C

/* Fills `err`, if there is one. The arguments may point into its old message, to add context to it. */
void fv_error_set(fovea_error *err, fovea_status status, const char *format, ...) FV_PRINTF(3, 4);

/* For `return fv_fail(err, FOVEA_BAD_MEDIA, ...)`. A macro, so that analysers see the status come back. */
#define fv_fail(err, status, ...) (fv_error_set(err, status, __VA_ARGS__), (status))
#define fv_fail_memory(err) fv_fail(err, FOVEA_INTERNAL, "out of host memory")

/* Returns from the calling function if `call` fails. */
#define FV_TRY(call)                        \
    do {                                    \
        const fovea_status tried_ = (call); \
        if (tried_ != FOVEA_OK)             \
            return tried_;                  \
    } while (0)

/* Replaces control characters and broken UTF-8 by '?', so that users' text is safe in logs and JSON. */
void fv_sanitize_text(char *text);

FV_END_C
#endif
