/* A packed linear layer, and the arithmetic of where its arrays and its scratch lie. packer.c makes layers,
 * and run.c runs them. */
#ifndef FV_KERNELS_CUDA_LINEAR_LAYER_H
#define FV_KERNELS_CUDA_LINEAR_LAYER_H

#include "kernels/cuda/linear/cublaslt.h"
#include "kernels/cuda/linear/gemm_args.h"
#include "kernels/cuda/linear/method.h"
#include "kernels/cuda/linear/pack.h"
#include "kernels/cuda/linear/scratch.h"

struct fv_linear {
    const fv_linear_method *method;
    fv_weight_format format;
    int cols;           /* of the input, with its padding */
    fv_operand weights; /* NVFP4 has only their shape here, since they are expanded into scratch */
    fv_nvfp4_weights nvfp4;
    void *bias;
    fv_dtype bias_dtype; /* the activations' if cuBLASLt adds it, and otherwise fp32 */

    fv_norm norm;
    bool fused_norm; /* the GEMM can complete an fv_partial_norm; `bias` then includes the norm's */
    float *gain_weight_sums;
    bool fake_inputs;
    fv_activation activation; /* FV_IDENTITY if `matmul` applies it */

    /* For the unfused method alone. */
    fv_matmul *matmul;
    bool bare_matmul; /* cuBLASLt only multiplies, and the epilogue pass adds the bias and the residual */
    bool separate_product; /* the product goes to FV_SCRATCH_PRODUCTS rather than to the output */

    void *memory; /* a piece of the weight arena, which holds all of the layer's arrays */
    size_t bytes;
};

/* The layer's method, its shape and the fate of its norm. It has no memory yet, and is not prepared. */
fv_linear fv_linear_describe(const fv_cuda *cuda, const fv_linear_spec *spec);

/* Points the layer's arrays into its `memory`, if it has that yet, and returns how many bytes they take. */
size_t fv_linear_lay_out(fv_linear *layer);

/* How much of a scratch buffer a call with `rows` rows may use. It is 0 for a buffer that the layer does not
 * need. Reserving and running both ask this, so they cannot disagree. */
size_t fv_linear_scratch_bytes(const fv_linear *layer, fv_dtype activations, fv_scratch_use use, int rows);

/* The buffer itself, and a dense matrix in it. */
void *fv_linear_scratch(const fv_cuda *cuda, const fv_linear *layer, fv_scratch_use use, int rows);
fv_matrix fv_linear_scratch_matrix(const fv_cuda *cuda, const fv_linear *layer, fv_scratch_use use, int rows,
                                   int cols);

/* A quantized input in FV_SCRATCH_INPUTS: the rows, and then their scales. */
fv_operand fv_linear_quantized_inputs(const fv_cuda *cuda, const fv_linear *layer, int rows);

/* The input of a layer with a fused norm in FV_SCRATCH_PARTIAL_NORM: the rows, and then their moments. */
fv_partial_norm fv_linear_partial_norm(const fv_cuda *cuda, const fv_linear *layer, int rows);

#endif
