/* JPEG decoding by nvJPEG, on the card's hardware decoders if it has them. These operations of
 * kernels/backend.h exist only in a build with FV_HAVE_NVJPEG. */
#ifndef FV_KERNELS_CUDA_PIXELS_NVJPEG_H
#define FV_KERNELS_CUDA_PIXELS_NVJPEG_H

#include "kernels/backend.h"

fv_jpeg_decoder *fv_cuda_jpeg_create(fv_backend *b, fovea_error *err);
bool fv_cuda_jpeg_decode(fv_stream *s, fv_jpeg_decoder *d, const uint8_t *file, size_t bytes, uint8_t *rgb,
                         int width, int height);
void fv_cuda_jpeg_destroy(fv_jpeg_decoder *d);

#endif
