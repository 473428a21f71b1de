/* The method that has cuBLASLt multiply, and leaves to a pass whatever that library cannot do after it. */
#include "kernels/cuda/linear/epilogue_pass.h"
#include "kernels/cuda/linear/layer.h"
#include "kernels/cuda/runtime/stream.h"

/* Divides the layer's work between cuBLASLt and the epilogue pass. */
static fovea_status prepare(fv_cuda *cuda, fv_linear *layer, fovea_error *err)
{
    if (!cuda->cublaslt && !(cuda->cublaslt = fv_cublaslt_open(err)))
        return FOVEA_UNSUPPORTED;

    /* In FP8 the pass applies the scales, so it must also do everything that follows them. In fp32 the
     * product is summed in slices, and adding each slice to the residual would round it to the residual's
     * precision. */
    const fv_dtype dtype = cuda->base.activations;
    const bool bare = layer->bare_matmul = layer->format == FV_WEIGHTS_FP8 || dtype == FV_F32;
    /* cuBLASLt's GELU is the tanh form, with a rough tanh. Only bf16 is coarse enough to take it for erf. */
    const bool gelu = !bare && (layer->activation == FV_GELU_TANH ||
                                (layer->activation == FV_GELU_ERF && dtype == FV_BF16));
    if (gelu)
        layer->activation = FV_IDENTITY;
    layer->bias_dtype = bare ? FV_F32 : dtype;
    /* SwiGLU's product is twice as wide as the output. A bare product may be padded too, and would overwrite
     * the residual. */
    layer->separate_product = bare || layer->activation == FV_SWIGLU;
    layer->matmul =
        fv_matmul_create(cuda->cublaslt, dtype, &layer->weights, bare ? NULL : layer->bias, gelu, err);
    return layer->matmul ? FOVEA_OK : FOVEA_UNSUPPORTED;
}

static void run(fv_stream *s, const fv_linear *layer, const fv_linear_args *call, fv_operand weights,
                fv_operand inputs)
{
    const fv_epilogue_args rest = {
        .call = *call,
        .product = layer->separate_product ? fv_linear_scratch_matrix(s->cuda, layer, FV_SCRATCH_PRODUCTS,
                                                                      inputs.rows, weights.rows)
                                           : call->out,
        .row_scales = inputs.scales,
        .feature_scales = weights.scales,
        .bias = layer->bare_matmul ? layer->bias : NULL,
        .activation = layer->activation,
    };
    fv_matmul_run(s, layer->matmul, &weights, &inputs, &rest.product,
                  call->accumulate && !layer->bare_matmul);
    fv_cuda_epilogue_pass(s, &rest);
}

const fv_linear_method fv_unfused = {
    .formats = 1 << FV_WEIGHTS_FLOAT | 1 << FV_WEIGHTS_NVFP4 | 1 << FV_WEIGHTS_FP8,
    .quantized_multiple = 16,
    .prepare = prepare,
    .run = run,
};
