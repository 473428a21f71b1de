#include "kernels/cuda/linear/run.h"

#include <assert.h>

#include "kernels/cuda/linear/epilogue_pass.h"
#include "kernels/cuda/linear/layer.h"
#include "kernels/cuda/rows/launchers.h"

static void *scratch_for(fv_stream *s, const fv_linear *layer, fv_scratch_use use, int rows)
{
    const fv_cuda *cuda = s->cuda;
    return fv_scratch_get(cuda->scratch, use,
                          fv_linear_scratch_bytes(layer, cuda->base.activations, use, rows));
}

static fv_matrix scratch_matrix(fv_stream *s, const fv_linear *layer, fv_scratch_use use, int rows, int cols)
{
    return (fv_matrix){.data = scratch_for(s, layer, use, rows),
                       .dtype = s->cuda->base.activations,
                       .rows = rows,
                       .cols = cols,
                       .stride = (size_t)cols};
}

static fv_operand prepare_weights(fv_stream *s, const fv_linear *layer)
{
    fv_operand weights = layer->weights;
    if (layer->format == FV_WEIGHTS_NVFP4) {
        weights.data = scratch_for(s, layer, FV_SCRATCH_WEIGHTS, 0);
        fv_cuda_expand_nvfp4(s, &layer->nvfp4, &weights);
    }
    return weights;
}

/* Normalises and quantizes the input, as far as the layer asks for either. A fused norm is left for later. */
static fv_operand prepare_inputs(fv_stream *s, const fv_linear *layer, const fv_matrix *in)
{
    if (layer->format == FV_WEIGHTS_FP8) {
        const fv_operand quantized =
            fv_linear_fp8_inputs(layer, scratch_for(s, layer, FV_SCRATCH_INPUTS, in->rows), in->rows);
        fv_cuda_norm_to_fp8(s, &layer->norm, in, &quantized);
        return quantized;
    }
    if (!layer->fake_inputs && (layer->fused_norm || layer->norm.kind == FV_NORM_NONE))
        return fv_operand_of(in);
    const fv_matrix normed = scratch_matrix(s, layer, FV_SCRATCH_INPUTS, in->rows, in->cols);
    (layer->fake_inputs ? fv_cuda_norm_to_nvfp4 : fv_cuda_norm)(s, &layer->norm, in, &normed);
    return fv_operand_of(&normed);
}

/* ---- On Hopper ---- */

/* Whether a GEMM that names this as its `next_layer` begins its norm. Both calls must agree on that. */
static bool takes_partial_norm(const fv_linear *layer)
{
    return layer && layer->fused_norm && layer->cols % FV_MOMENT_COLS == 0;
}

static fv_partial_norm partial_norm_for(fv_stream *s, const fv_linear *layer, int rows)
{
    return fv_linear_partial_norm(layer, scratch_for(s, layer, FV_SCRATCH_PARTIAL_NORM, rows), rows);
}

/* Points `args` to the input of a layer with a fused norm. If the previous GEMM has not begun that norm, a
 * pass does all of it now, except for the norm's bias, which is already in the layer's. */
static void prepare_fused_norm(fv_stream *s, const fv_linear *layer, fv_gemm_args *args)
{
    const fv_matrix *in = &args->call.in;
    const fv_matrix normed = scratch_matrix(s, layer, FV_SCRATCH_PARTIAL_NORM, in->rows, in->cols);
    args->inputs = fv_operand_of(&normed);
    if (args->call.norm_prepared && takes_partial_norm(layer)) {
        args->norm = layer->norm.kind;
        args->norm_in = partial_norm_for(s, layer, in->rows);
    } else {
        const fv_norm unbiased = {layer->norm.kind, layer->norm.epsilon, layer->norm.gain, NULL};
        fv_cuda_norm(s, &unbiased, in, &normed);
    }
}

static void run_gemm_sm90(fv_stream *s, const fv_linear *layer, const fv_linear_args *call,
                          fv_operand weights, fv_operand inputs)
{
    fv_gemm_args args = {.call = *call,
                         .weights = weights,
                         .inputs = inputs,
                         .bias = layer->bias,
                         .activation = layer->activation,
                         .epsilon = layer->norm.epsilon,
                         .gain_weight_sums = layer->gain_weight_sums};
    if (layer->fused_norm)
        prepare_fused_norm(s, layer, &args);
    if (takes_partial_norm(call->next_layer)) {
        assert(layer->norm.kind == FV_NORM_NONE && call->next_layer->cols == call->out.cols);
        args.norm_out = partial_norm_for(s, call->next_layer, inputs.rows);
    }
    const int steps = (int)(weights.pitch / FV_SM90_STEP_BYTES);
    fv_cuda_gemm_sm90(s, &args, fv_choose_sm90_tiling(&s->cuda->shape, inputs.rows, weights.rows, steps));
}

/* ---- Elsewhere ---- */

static void run_cublaslt(fv_stream *s, const fv_linear *layer, const fv_linear_args *call, fv_operand weights,
                         fv_operand inputs)
{
    const fv_epilogue_args rest = {
        .call = *call,
        .product = fv_linear_has_separate_product(layer)
                       ? scratch_matrix(s, layer, FV_SCRATCH_PRODUCTS, inputs.rows, weights.rows)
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

void fv_cuda_linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args)
{
    assert(args->in.cols == layer->cols && args->in.rows == args->out.rows);
    if (!args->in.rows)
        return;
    fv_cuda_enter(&s->cuda->base);
    const fv_operand weights = prepare_weights(s, layer), inputs = prepare_inputs(s, layer, &args->in);
    (layer->matmul ? run_cublaslt : run_gemm_sm90)(s, layer, args, weights, inputs);
}
