/* Decodes a plain JPEG at a half, a quarter or an eighth of its size. As in libjpeg's scaled decoding, a
 * pixel is the mean of those that it stands for. libjpeg spends two thirds of that time on Huffman codes,
 * whatever the scale; this decoder reads them faster, and never forms a block of coefficients. */
#ifndef FV_PIPELINE_MEDIA_JPEG_REDUCED_H
#define FV_PIPELINE_MEDIA_JPEG_REDUCED_H

#include "pipeline/media/picture_info.h"

/* The most that it holds for its copy of the scan. Its rows take less than libjpeg's. */
static inline size_t fv_jpeg_reduced_scan_bytes(size_t file_bytes)
{
    return 2 * file_bytes + (64 << 10);
}

/* False if only libjpeg can decode the file, or say what is wrong with it. `out` may have been written to. */
bool fv_jpeg_decode_reduced(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out);

#endif
