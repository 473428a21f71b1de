/* Every picture format's probe, and then its decoder if the picture is small. */
#include <stdlib.h>

#include "pipeline/media/picture.h"
#include "tests/fuzz/support.h"

enum { MOST_PIXEL_BYTES = 1 << 20, MOST_DECODING_BYTES = 64 << 20 };

/* libheif 1.15 loses a few bytes of dav1d's on some damaged AVIF files, and its callers cannot free them. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libdav1d.so";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fv_picture_info info;
    fovea_error err;
    if (!fuzz_succeeded(fv_picture_probe(data, bytes, &info, &err), &err))
        return 0;
    assert(info.width > 0 && info.height > 0 && info.pixel_bytes >= (size_t)info.width * (size_t)info.height);
    if (info.pixel_bytes > MOST_PIXEL_BYTES || info.decoding_bytes > MOST_DECODING_BYTES)
        return 0;

    /* The file's length chooses the request's options, so that an input stays a plain file. */
    const int halvings = FV_MIN((int)(bytes / 2 % 4), fv_picture_most_halvings(&info));
    if (halvings)
        fv_picture_reduce(&info, bytes, halvings);
    info.salvage = bytes % 2;

    uint8_t *buffer = malloc(info.pixel_bytes);
    fv_pixels pixels;
    if (fuzz_succeeded(fv_picture_decode(data, bytes, &info, buffer, &pixels, &err), &err)) {
        assert(pixels.width == info.width && pixels.height == info.height);
        fuzz_touch(pixels.plane[0], pixels.stride[0] * (size_t)pixels.height);
    }
    free(buffer);
    return 0;
}
