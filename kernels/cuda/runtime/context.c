#include "kernels/cuda/runtime/context.h"

#include <stdlib.h>
#include <string.h>

/* ---- Errors ---- */

void fv_cuda_fault(fv_cuda *cuda, const char *what, const char *why)
{
    pthread_mutex_lock(&cuda->error_lock);
    if (cuda->error.status == FOVEA_OK)
        fv_error_set(&cuda->error, FOVEA_INTERNAL, "the GPU failed (%s): %s", what, why);
    pthread_mutex_unlock(&cuda->error_lock);
}

void fv_cuda_check(fv_cuda *cuda, cudaError_t result, const char *what)
{
    if (result != cudaSuccess)
        fv_cuda_fault(cuda, what, cudaGetErrorString(result));
}

fovea_status fv_cuda_first_fault(fv_cuda *cuda, fovea_error *err)
{
    pthread_mutex_lock(&cuda->error_lock);
    const fovea_status status = cuda->error.status;
    if (status != FOVEA_OK && err)
        *err = cuda->error;
    pthread_mutex_unlock(&cuda->error_lock);
    return status;
}

fovea_status fv_cuda_status(cudaError_t result, const char *what, fovea_error *err)
{
    if (result == cudaSuccess)
        return FOVEA_OK;
    cudaGetLastError(); /* makes the runtime forget it too */
    return fv_fail(err, FOVEA_INTERNAL, "%s: %s", what, cudaGetErrorString(result));
}

fv_cuda *fv_cuda_enter(fv_backend *b)
{
    fv_cuda *cuda = (fv_cuda *)b;
    fv_cuda_check(cuda, cudaSetDevice(cuda->device), "selecting the device");
    return cuda;
}

/* ---- Memory ---- */

void *fv_cuda_new(size_t bytes, fovea_error *err)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        (void)fv_fail_memory(err);
    return memory;
}

void *fv_cuda_alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    const bool pinned = kind == FV_MEMORY_PINNED;
    void *memory = NULL;
    bytes = FV_MAX(bytes, 1);
    const cudaError_t result = pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    if (fv_cuda_status(result, "", NULL) != FOVEA_OK) {
        fv_error_set(err, FOVEA_INTERNAL, "cannot allocate %.1f MB of %s memory: %s", (double)bytes / 1e6,
                     pinned ? "pinned host" : "GPU", cudaGetErrorString(result));
        return NULL;
    }
    if (pinned)
        return memset(memory, 0, bytes);
    fv_cuda_check(cuda, cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread), "clearing memory");
    fv_cuda_check(cuda, cudaStreamSynchronize(cudaStreamPerThread), "clearing memory");
    return memory;
}

void fv_cuda_free(fv_backend *b, fv_memory_kind kind, void *memory)
{
    fv_cuda_enter(b);
    (kind == FV_MEMORY_PINNED ? cudaFreeHost : cudaFree)(memory);
}
