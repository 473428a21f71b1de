/* Device memory for weights, cut from large slabs: the driver would round each layer up to 2 MiB. */
#ifndef FV_KERNELS_CUDA_LINEAR_WEIGHT_ARENA_H
#define FV_KERNELS_CUDA_LINEAR_WEIGHT_ARENA_H

#include "kernels/cuda/runtime/context.h"

/* Zeroed, and aligned to 256 bytes. Both need `pack_lock`. A slab is freed with its last piece. */
void *fv_slab_take(fv_cuda *cuda, size_t bytes, fovea_error *err);
void fv_slab_give_back(fv_cuda *cuda, void *piece);

#endif
