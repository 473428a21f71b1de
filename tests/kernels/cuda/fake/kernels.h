/* Launchers and a cuBLASLt that compute nothing, but touch the memory that the real ones would.
 *
 * Each fills what it writes with a byte that names the contents, and checks the bytes of what it reads. So a
 * test fails if an array leaves its allocation, overlaps another, or is read from the wrong place. */
#ifndef FV_TESTS_KERNELS_CUDA_FAKE_KERNELS_H
#define FV_TESTS_KERNELS_CUDA_FAKE_KERNELS_H

#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/linear/epilogue_pass.h"
#include "kernels/cuda/linear/gemm_sm80.h"
#include "kernels/cuda/linear/gemm_sm90.h"
#include "kernels/cuda/linear/pack.h"
#include "tests/kernels/cuda/fake/driver.h"

typedef enum fake_contents {
    /* What a test provides. */
    CHECKPOINT_WEIGHTS = 1,
    CHECKPOINT_SCALES,
    CHECKPOINT_VECTOR, /* a bias, a LayerScale or an order */
    ACTIVATIONS,       /* a layer's input, and its output once that is complete */
    /* What the kernels make. */
    WEIGHTS,
    NVFP4_CODES,
    BLOCK_SCALES,
    FEATURE_SCALES,
    BIAS,
    GAIN_WEIGHT_SUMS,
    PREPARED_INPUTS, /* normalised, quantized, or both */
    ROW_SCALES,
    GAINED_INPUTS,
    MOMENTS,
    PRODUCTS,
} fake_contents;

typedef struct fake_kernel_log {
    char launches[128]; /* their names in order, with spaces between */
    /* The arguments of the latest of each. */
    fv_pack_args pack;
    fv_norm norm;
    fv_gemm_args gemm;
    fv_sm90_tiling sm90_tiling;
    fv_sm80_tiling sm80_tiling;
    struct {
        bool bias, gelu, accumulate;
    } matmul;
    fv_epilogue_args epilogue;
    fv_work_list work_list;
    fv_window_args windows;
} fake_kernel_log;

extern fake_kernel_log fake_kernels;

void fill_rows(fv_operand rows, fake_contents contents);
void assert_rows_hold(fv_operand rows, fake_contents contents);

#endif
