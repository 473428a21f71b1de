#ifndef FV_KERNELS_CUDA_RUNTIME_WRITE_H
#define FV_KERNELS_CUDA_RUNTIME_WRITE_H

#include "kernels/cuda/runtime/context.h"

FV_BEGIN_C

/* Copies a few kilobytes, a multiple of 4 bytes, to the device. They travel inside kernel arguments, so
 * `from` need not be pinned and may be reused as soon as this returns. No later kernel starts before they
 * have reached the L2 cache, so one may read them there before it waits for its predecessor. */
void fv_cuda_write(fv_stream *s, void *to, const void *from, size_t bytes);

/* Describes the kernel behind that, as this card would run it. Every kernel but Hopper's own is compiled for
 * the same targets, so this fails if the build has none for the card. */
cudaError_t fv_cuda_probe_kernels(struct cudaFuncAttributes *attributes);

FV_END_C
#endif
