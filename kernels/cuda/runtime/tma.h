/* Descriptors for Hopper's copy engine (TMA). */
#ifndef FV_KERNELS_CUDA_RUNTIME_TMA_H
#define FV_KERNELS_CUDA_RUNTIME_TMA_H

#include <cuda.h>

#include "kernels/cuda/runtime/context.h"

FV_BEGIN_C

/* A tensor, innermost dimension first. Reads outside it give zeros. */
typedef struct fv_tensor_view {
    const void *data;
    int element_bytes; /* 1 or 2 */
    int rank;
    cuuint64_t size[4];
    cuuint64_t stride[3]; /* bytes, from the second dimension on */
    cuuint32_t box[4];    /* what one copy moves. Its rows, of 32, 64 or 128 bytes, are swizzled. */
} fv_tensor_view;

/* On failure, faults the back end and returns false. */
bool fv_tensor_map(fv_cuda *cuda, const fv_tensor_view *view, CUtensorMap *map);

FV_END_C
#endif
