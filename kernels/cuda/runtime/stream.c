#include "kernels/cuda/runtime/stream.h"

#include <stdlib.h>

fv_stream *fv_cuda_stream_create(fv_backend *b, fovea_error *err)
{
    fv_stream *s = fv_cuda_new(sizeof *s, err);
    if (!s)
        return NULL;
    s->cuda = fv_cuda_enter(b);
    const cudaError_t result = cudaStreamCreateWithFlags(&s->own, cudaStreamNonBlocking);
    if (fv_cuda_status(result, "creating a stream", err) != FOVEA_OK) {
        free(s);
        return NULL;
    }
    s->handle = s->own;
    return s;
}

void fv_cuda_stream_redirect(fv_stream *s, void *native)
{
    s->handle = native;
}

void fv_cuda_stream_destroy(fv_stream *s)
{
    if (s)
        cudaStreamDestroy(s->own);
    free(s);
}

fovea_status fv_cuda_stream_wait(fv_stream *s, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaStreamSynchronize(s->handle), "running");
    return fv_cuda_first_fault(cuda, err);
}

void fv_cuda_copy(fv_stream *s, void *to, const void *from, size_t bytes)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, s->handle), "copying");
}
