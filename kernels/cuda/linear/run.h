#ifndef FV_KERNELS_CUDA_LINEAR_RUN_H
#define FV_KERNELS_CUDA_LINEAR_RUN_H

#include "kernels/backend.h"

/* Queues a linear layer. On Hopper that is one kernel of ours. Elsewhere it is cuBLASLt, with a pass before
 * it for the norm and a pass after it for what it cannot fuse. On both, quantized inputs and NVFP4 weights
 * each need a pass beforehand. */
void fv_cuda_linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args);

#endif
