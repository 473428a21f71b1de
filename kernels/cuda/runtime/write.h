#ifndef FV_KERNELS_CUDA_RUNTIME_WRITE_H
#define FV_KERNELS_CUDA_RUNTIME_WRITE_H

#include "kernels/backend.h"

FV_BEGIN_C

/* Copies a few kilobytes, a multiple of 4 bytes, to the device. They travel inside kernel arguments, so
 * `from` need not be pinned and may be reused as soon as this returns. */
void fv_cuda_write(fv_stream *s, void *to, const void *from, size_t bytes);

FV_END_C
#endif
