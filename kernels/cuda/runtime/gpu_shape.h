/* What the choice of tiles needs to know of a GPU. */
#ifndef FV_KERNELS_CUDA_RUNTIME_GPU_SHAPE_H
#define FV_KERNELS_CUDA_RUNTIME_GPU_SHAPE_H

/* Marks what kernels need to know of tiles as they are compiled. */
#ifdef __cplusplus
#define FV_CONSTEXPR constexpr
#else
#define FV_CONSTEXPR
#endif

enum {
    FV_MAX_CLUSTER = 2,                /* thread blocks in a cluster */
    FV_RESERVED_SHARED_BYTES = 1024,   /* that the driver takes for each thread block */
    FV_LEAST_SHARED_BYTES = 100 << 10, /* in a multiprocessor of any card: every kernel must fit that */
};

typedef struct fv_gpu_shape {
    int multiprocessors;
    int shared_bytes;       /* in each */
    int products_per_cycle; /* that each multiplies with mma.sync, in 16 bits */
    int l2_bytes;
    int clusters[FV_MAX_CLUSTER + 1]; /* by size, how many clusters of the Hopper GEMM run at once */
} fv_gpu_shape;

/* How many thread blocks fit the shared memory of a multiprocessor, if each takes `bytes`. */
static inline int fv_blocks_that_fit(const fv_gpu_shape *gpu, int bytes)
{
    return gpu->shared_bytes / (bytes + FV_RESERVED_SHARED_BYTES);
}

#endif
