/* Readies a JPEG for a device's decoder, as kernels/ops/jpeg.h lays it out. */
#ifndef FV_PIPELINE_MEDIA_JPEG_SCAN_H
#define FV_PIPELINE_MEDIA_JPEG_SCAN_H

#include "kernels/ops/jpeg.h"
#include "pipeline/media/picture_info.h"

typedef struct fv_jpeg_scan {
    fv_jpeg_job job; /* without its pointers; every MCU is wanted */
    size_t input_bytes;

    fv_jpeg_tables tables;
    const uint8_t *data, *end; /* in the file: the scan's first byte, and the file's end */
} fv_jpeg_scan;

/* False if only libjpeg-turbo can decode the file. A device takes one Huffman scan of grey or YCbCr, with
 * chroma at full or half size, whose markers are all in place. `info` is from probing the file, and may
 * be reduced. */
bool fv_jpeg_scan_read(const uint8_t *file, size_t bytes, const fv_picture_info *info, fv_jpeg_scan *scan);

/* Writes the job's input, of `input_bytes`, to memory that is aligned as the job needs. */
void fv_jpeg_scan_write(const fv_jpeg_scan *scan, uint8_t *input);

#endif
