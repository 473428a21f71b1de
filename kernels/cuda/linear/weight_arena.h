/* Device memory for weights. The driver would round each layer's allocation up to 2 MiB, so layers take
 * pieces of a few large allocations instead. The caller keeps other threads out. */
#ifndef FV_KERNELS_CUDA_LINEAR_WEIGHT_ARENA_H
#define FV_KERNELS_CUDA_LINEAR_WEIGHT_ARENA_H

#include "kernels/backend.h"

typedef struct fv_weight_arena fv_weight_arena;

fv_weight_arena *fv_weight_arena_create(fv_backend *b, fovea_error *err);
void fv_weight_arena_destroy(fv_weight_arena *arena); /* after every piece has been given back */

/* A piece is zeroed, and aligned like any device memory. */
void *fv_weight_arena_take(fv_weight_arena *arena, size_t bytes, fovea_error *err);
/* A piece is never reused. An allocation is freed when its last piece comes back. Accepts a null piece. */
void fv_weight_arena_give_back(fv_weight_arena *arena, void *piece);

#endif
