#include "base/abi.h"

#include <string.h>

static void copy_and_pad(void *to, size_t to_size, const void *from, size_t from_size)
{
    const size_t shared = FV_MIN(to_size, from_size);
    memcpy(to, from, shared);
    memset((char *)to + shared, 0, to_size - shared);
}

fovea_status fv_import_struct(void *ours, size_t our_size, const void *theirs, size_t their_size,
                              const char *type, fovea_error *err)
{
    for (size_t i = our_size; i < their_size; i++) {
        if (((const char *)theirs)[i])
            return fv_fail(err, FOVEA_UNSUPPORTED,
                           "byte %zu of %s is set, but fovea " FOVEA_VERSION
                           " knows only its first %zu: the program needs a newer library",
                           i, type, our_size);
    }
    copy_and_pad(ours, our_size, theirs, their_size);
    return FOVEA_OK;
}

void fv_export_struct(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    copy_and_pad(theirs, their_size, ours, our_size);
}
