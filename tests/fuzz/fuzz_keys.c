/* A file of CURVE keys, as an allow-list and as one pair. */
#include <string.h>

#include "protocol/keys.h"
#include "tests/fuzz/support.h"

static fovea_status check_key(void *user, const char key[FV_KEY_LENGTH + 1], bool secret, fovea_error *err)
{
    (void)user, (void)secret, (void)err;
    assert(strlen(key) == FV_KEY_LENGTH);
    return FOVEA_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const char *path = fuzz_write("a.key", data, bytes);
    fovea_error err;
    fv_key_pair pair;
    const bool is_list = fuzz_succeeded(fv_key_file_scan(path, check_key, NULL, &err), &err);
    if (fuzz_succeeded(fv_key_pair_read(path, &pair, &err), &err))
        assert(is_list && strlen(pair.public_key) == FV_KEY_LENGTH);
    return 0;
}
