/* A whole linear layer in one kernel, on every card from Ampere on. Its operands are 16-bit numbers or INT8.
 */
#ifndef FV_KERNELS_CUDA_LINEAR_GEMM_SM80_H
#define FV_KERNELS_CUDA_LINEAR_GEMM_SM80_H

#include "kernels/cuda/linear/gemm_args.h"
#include "kernels/cuda/linear/tiling_sm80.h"
#include "kernels/cuda/runtime/stream.h"

FV_BEGIN_C

void fv_cuda_gemm_sm80(fv_stream *s, const fv_gemm_args *args, fv_sm80_tiling tiling);

FV_END_C
#endif
