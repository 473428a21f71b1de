/* Opening and closing a GPU, and the choice of the kernels that run on it. */
#ifndef FV_KERNELS_CUDA_DEVICE_H
#define FV_KERNELS_CUDA_DEVICE_H

#include "kernels/backend.h"

/* `ops` is the table that the new back end will point to. */
fv_backend *fv_cuda_open(const fv_backend_ops *ops, const fv_backend_options *options, fovea_error *err);
void fv_cuda_close(fv_backend *b);
void fv_cuda_memory_used(const fv_backend *b, size_t *weights, size_t *scratch);

#endif
