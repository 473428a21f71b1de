/* The C twin of the GPU's JPEG decoder must give libjpeg-turbo's pixels, or leave the file to it. */
#include <stdio.h>

#include "pipeline/media/picture.h"
#include "tests/fuzz/support.h"
#include "tools/check_jpeg/comparison.h"

enum { MOST_PIXEL_BYTES = 1 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fv_picture_info info;
    fovea_error err;
    if (bytes < 2 || data[0] != 0xFF || data[1] != 0xD8 ||
        fv_picture_probe(data, bytes, &info, &err) != FOVEA_OK || info.pixel_bytes > MOST_PIXEL_BYTES)
        return 0;

    /* A whole file ends in 0xD9. Bytes after that choose a crop. */
    const unsigned crop = data[bytes - 1] == 0xD9 ? 0 : (unsigned)(data[bytes - 2] << 8 | data[bytes - 1]);
    jpeg_case c = {.file = (uint8_t *)data, .bytes = bytes, .crop = crop};
    fv_backend *twin = fv_reference_backend.open(&(fv_backend_options){0}, &err);
    assert(twin && compare_jpegs(twin, &c, 1, NULL, &err) == FOVEA_OK);
    fv_reference_backend.close(twin);
    fputs(c.fault, stderr);
    assert(c.outcome != OUTCOME_WRONG);
    return 0;
}
