/* What the choice of tiles needs to know of a GPU. */
#ifndef FV_KERNELS_CUDA_RUNTIME_GPU_SHAPE_H
#define FV_KERNELS_CUDA_RUNTIME_GPU_SHAPE_H

enum { FV_MAX_CLUSTER = 2 }; /* thread blocks in a cluster */

typedef struct fv_gpu_shape {
    int multiprocessors;
    int clusters[FV_MAX_CLUSTER + 1]; /* by size, how many clusters of the Hopper GEMM run at once */
} fv_gpu_shape;

#endif
