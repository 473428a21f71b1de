/* What all of the CUDA back end needs: the device's description, its first error, and its memory. */
#ifndef FV_KERNELS_CUDA_RUNTIME_CONTEXT_H
#define FV_KERNELS_CUDA_RUNTIME_CONTEXT_H

#include <cuda_runtime_api.h>
#include <pthread.h>

#include "kernels/backend.h"
#include "kernels/cuda/runtime/gpu_shape.h"

FV_BEGIN_C

enum { FV_CUDA_ALIGNMENT = 256 }; /* bytes, of an allocation and of every array that we cut from one */

/* What `--kernels` names. */
typedef struct fv_cuda_set {
    const char *name;
    bool wgmma; /* it needs Hopper, and attends with wgmma rather than mma.sync */
    const struct fv_linear_method *methods[2];
} fv_cuda_set;

typedef struct fv_cuda {
    /* Constant once the device is open. */
    fv_backend base;
    int device;
    const fv_cuda_set *set;
    bool overlap_launches; /* use programmatic dependent launch */
    fv_gpu_shape shape;

    /* For context.c alone. */
    pthread_mutex_t error_lock;
    fovea_error error;

    /* Each is opaque outside the file that it is named after. */
    struct fv_cublaslt *cublaslt; /* null until a layer needs it */
    struct fv_packer *packer;
    struct fv_scratch *scratch;
} fv_cuda;

/* ---- Errors ---- */

/* Queuing work returns nothing, so these remember the first failure, and every later wait reports it. */
void fv_cuda_fault(fv_cuda *cuda, const char *what, const char *why);
void fv_cuda_check(fv_cuda *cuda, cudaError_t result, const char *what);
fovea_status fv_cuda_first_fault(fv_cuda *cuda, fovea_error *err);

/* Reports a failure that leaves the device usable, and so is not remembered. */
fovea_status fv_cuda_status(cudaError_t result, const char *what, fovea_error *err);

/* CUDA keeps a current device for each thread, so every entry point starts by selecting ours. */
fv_cuda *fv_cuda_enter(fv_backend *b);

/* ---- Memory ---- */

/* Zeroed host memory, for free(); or null, with `err` filled. */
void *fv_cuda_new(size_t bytes, fovea_error *err);

void *fv_cuda_alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err);
void fv_cuda_free(fv_backend *b, fv_memory_kind kind, void *memory);

FV_END_C
#endif
