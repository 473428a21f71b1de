/* A whole linear layer in one kernel, on Hopper. */
#ifndef FV_KERNELS_CUDA_LINEAR_GEMM_SM90_H
#define FV_KERNELS_CUDA_LINEAR_GEMM_SM90_H

#include "kernels/cuda/linear/gemm_args.h"
#include "kernels/cuda/linear/tiling_sm90.h"
#include "kernels/cuda/runtime/stream.h"

FV_BEGIN_C

/* Loads the kernel, and fills in `gpu->clusters`. */
cudaError_t fv_cuda_gemm_sm90_prepare(fv_dtype dtype, fv_gpu_shape *gpu);
void fv_cuda_gemm_sm90(fv_stream *s, const fv_gemm_args *args, fv_sm90_tiling tiling);

FV_END_C
#endif
