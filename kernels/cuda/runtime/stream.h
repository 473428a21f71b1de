/* Streams and copies, as kernels/backend.h describes them. */
#ifndef FV_KERNELS_CUDA_RUNTIME_STREAM_H
#define FV_KERNELS_CUDA_RUNTIME_STREAM_H

#include "kernels/cuda/runtime/context.h"

FV_BEGIN_C

struct fv_stream {
    fv_cuda *cuda;
    cudaStream_t handle; /* where work goes: `own`, unless the stream was redirected to the caller's */
    cudaStream_t own;
    bool norm_begun; /* FV_SCRATCH_PARTIAL_NORM will hold an fv_partial_norm once the queued work is done */
};

fv_stream *fv_cuda_stream_create(fv_backend *b, fovea_error *err);
void fv_cuda_stream_redirect(fv_stream *s, void *native);
void fv_cuda_stream_destroy(fv_stream *s);
fovea_status fv_cuda_stream_wait(fv_stream *s, fovea_error *err);

void fv_cuda_copy(fv_stream *s, void *to, const void *from, size_t bytes);

FV_END_C
#endif
