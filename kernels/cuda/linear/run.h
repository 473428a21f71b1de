#ifndef FV_KERNELS_CUDA_LINEAR_RUN_H
#define FV_KERNELS_CUDA_LINEAR_RUN_H

#include "kernels/backend.h"

/* Queues a linear layer: the passes that its operands need, if any, and then its method. */
void fv_cuda_linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args);

#endif
