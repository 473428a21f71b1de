/* Tensor maps, which describe a tensor in device memory to Hopper's TMA. */
#ifndef FV_KERNELS_CUDA_RUNTIME_TMA_H
#define FV_KERNELS_CUDA_RUNTIME_TMA_H

#include <cuda.h>

#include "kernels/cuda/runtime/context.h"

FV_BEGIN_C

/* The innermost dimension comes first. Reads outside the tensor give zeros. */
typedef struct fv_tma_tensor {
    const void *data;
    int element_bytes; /* 1 or 2 */
    int rank;
    cuuint64_t size[4];
    cuuint64_t stride[3]; /* bytes, from the second dimension on */
    cuuint32_t box[4];    /* what one load moves; its rows are 32, 64 or 128 bytes, and are swizzled */
} fv_tma_tensor;

/* On failure, faults the back end and returns false. */
bool fv_tma_encode(fv_cuda *cuda, const fv_tma_tensor *tensor, CUtensorMap *map);

FV_END_C
#endif
