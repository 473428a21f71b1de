/* The CUDA back end's state, shared by its host code and its launchers. */
#ifndef FV_KERNELS_CUDA_RUNTIME_CONTEXT_H
#define FV_KERNELS_CUDA_RUNTIME_CONTEXT_H

#include <cuda_runtime_api.h>
#include <pthread.h>

#include "kernels/backend.h"
#include "kernels/cuda/linear/tiling.h"

FV_BEGIN_C

/* Device memory that only grows, and only before serving starts. */
typedef struct fv_scratch {
    void *data;
    size_t bytes;
} fv_scratch;

typedef struct fv_cuda {
    fv_backend base;
    int device;
    bool hopper;           /* our wgmma kernels, rather than cuBLASLt and mma.sync */
    bool overlap_launches; /* programmatic dependent launch */
    fv_gpu_shape shape;

    pthread_mutex_t error_lock;
    fovea_error error; /* the first, which every later wait returns */

    pthread_mutex_t pack_lock; /* guards what follows, until serving starts */
    fv_stream *pack_stream;
    fv_scratch upload;      /* a layer as the checkpoint has it */
    fv_scratch normed;      /* a layer's normalised or quantized input */
    fv_scratch half_normed; /* apart, since a layer may read the one and write the other */
    fv_scratch products;    /* from cuBLASLt, where they cannot lie in the output */
    fv_scratch expanded;    /* the running layer's NVFP4 weights */
    struct fv_slab *slabs;
    size_t weight_bytes;
    struct fv_cublaslt *cublaslt;
    struct fv_nvjpeg *nvjpeg;
} fv_cuda;

struct fv_stream {
    fv_cuda *cuda;
    cudaStream_t handle, own; /* the same, unless it was redirected */
};

/* Remembers a failure that nobody can be told of yet. */
void fv_cuda_fault(fv_cuda *cuda, const char *what, const char *why);
void fv_cuda_check(fv_cuda *cuda, cudaError_t result, const char *what);

/* Zeroed host memory; or null, with `err` filled. */
void *fv_cuda_new(size_t bytes, fovea_error *err);

/* The current device belongs to the thread, so every entry point starts with this. */
static inline fv_cuda *fv_cuda_enter(fv_backend *backend)
{
    fv_cuda *cuda = (fv_cuda *)backend;
    fv_cuda_check(cuda, cudaSetDevice(cuda->device), "selecting the device");
    return cuda;
}

FV_END_C
#endif
