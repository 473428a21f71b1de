/* The buffers in device memory that all linear layers share. They change only before serving starts, because
 * recorded graphs point into them. The caller keeps other threads out while they do. */
#ifndef FV_KERNELS_CUDA_LINEAR_SCRATCH_H
#define FV_KERNELS_CUDA_LINEAR_SCRATCH_H

#include "kernels/cuda/runtime/context.h"

typedef struct fv_scratch fv_scratch;

typedef enum fv_scratch_use {
    FV_SCRATCH_UPLOAD, /* the layer that is being packed, as the checkpoint has it */
    FV_SCRATCH_INPUTS, /* a layer's input, normalised or quantized by a pass */
    /* The input of a layer with a fused norm. It has a buffer of its own, since one GEMM may read
     * FV_SCRATCH_INPUTS while it writes this. */
    FV_SCRATCH_PARTIAL_NORM,
    FV_SCRATCH_PRODUCTS, /* cuBLASLt's products, where they cannot lie in the output */
    FV_SCRATCH_WEIGHTS,  /* a layer's NVFP4 weights, expanded */
    FV_SCRATCH_USES,
} fv_scratch_use;

fv_scratch *fv_scratch_create(fv_cuda *cuda, fovea_error *err);
void fv_scratch_destroy(fv_scratch *scratch);

/* Makes a buffer hold at least `bytes`. If it has to grow, its contents are lost. */
fovea_status fv_scratch_reserve(fv_scratch *scratch, fv_scratch_use use, size_t bytes, fovea_error *err);
void fv_scratch_release(fv_scratch *scratch, fv_scratch_use use);

/* A buffer, of which the caller will use `bytes`. That much must have been reserved. */
void *fv_scratch_get(const fv_scratch *scratch, fv_scratch_use use, size_t bytes);

/* The size of all buffers but the upload's, which is gone by the time that serving starts. */
size_t fv_scratch_serving_bytes(const fv_scratch *scratch);

#endif
