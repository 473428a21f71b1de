/* The same bytes as EXIF and as XMP. */
#include "pipeline/media/exif.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const fv_metadata readings[] = {{.exif = data, .exif_bytes = bytes}, {.xmp = data, .xmp_bytes = bytes}};
    for (size_t i = 0; i < FV_COUNT(readings); i++) {
        const int orientation = fv_metadata_orientation(&readings[i]);
        assert(orientation >= 1 && orientation <= 8);
    }
    return 0;
}
