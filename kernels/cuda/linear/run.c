/* Running a linear layer: one kernel of ours on Hopper; elsewhere cuBLASLt, with passes for what it cannot
 * fuse. Quantized weights add a pass before either. */
#include <assert.h>

#include "kernels/cuda/linear/layer.h"
#include "kernels/cuda/ops.h"

static fv_matrix scratch_matrix(const fv_scratch *scratch, fv_dtype dtype, int rows, int cols)
{
    assert((size_t)rows * (size_t)cols * fv_dtype_size(dtype) <= scratch->bytes);
    return (fv_matrix){
        .data = scratch->data, .dtype = dtype, .rows = rows, .cols = cols, .stride = (size_t)cols};
}

static fv_operand ready_weights(fv_stream *s, const fv_linear *layer)
{
    fv_operand weights = layer->weights;
    if (layer->format == FV_WEIGHTS_NVFP4) {
        weights.data = s->cuda->expanded.data;
        fv_cuda_expand(s, &layer->nvfp4, &weights);
    }
    return weights;
}

static fv_operand ready_inputs(fv_stream *s, const fv_linear *layer, const fv_matrix *in)
{
    if (layer->format == FV_WEIGHTS_FP8) {
        const fv_operand quantized = fv_fp8_inputs(layer, s->cuda->normed.data, in->rows);
        fv_cuda_norm_to_fp8(s, &layer->norm, in, &quantized);
        return quantized;
    }
    if (!layer->fake_inputs && (layer->finishes_norm || layer->norm.kind == FV_NORM_NONE))
        return fv_operand_of(in);
    const fv_matrix normed = scratch_matrix(&s->cuda->normed, in->dtype, in->rows, in->cols);
    (layer->fake_inputs ? fv_cuda_norm_to_nvfp4 : fv_cuda_norm)(s, &layer->norm, in, &normed);
    return fv_operand_of(&normed);
}

/* Whether a GEMM that names this reader begins its norm. */
static bool takes_fused_norm(const fv_linear *next_layer)
{
    return next_layer && next_layer->finishes_norm && next_layer->cols % FV_MOMENT_SPAN == 0;
}

static void run_fused(fv_stream *s, const fv_linear *layer, const fv_linear_args *call, fv_operand weights,
                      fv_operand inputs)
{
    void *scratch = s->cuda->half_normed.data;
    fv_gemm_args args = {.call = *call,
                         .weights = weights,
                         .inputs = inputs,
                         .bias = layer->bias,
                         .activation = layer->activation,
                         .epsilon = layer->norm.epsilon,
                         .gained_sums = layer->gained_sums};
    if (layer->finishes_norm) {
        args.inputs = (fv_operand){scratch, inputs.rows, inputs.row_bytes, inputs.row_bytes, NULL};
        if (call->norm_prepared && takes_fused_norm(layer)) {
            args.norm = layer->norm.kind;
            args.normed = fv_half_normed_inputs(layer, scratch, inputs.rows);
        } else {
            const fv_norm unbiased = {layer->norm.kind, layer->norm.epsilon, layer->norm.gain, NULL};
            const fv_matrix normed =
                scratch_matrix(&s->cuda->half_normed, call->in.dtype, inputs.rows, layer->cols);
            fv_cuda_norm(s, &unbiased, &call->in, &normed);
        }
    }
    if (takes_fused_norm(call->next_layer)) {
        assert(layer->norm.kind == FV_NORM_NONE && call->next_layer->cols == call->out.cols);
        args.for_reader = fv_half_normed_inputs(call->next_layer, scratch, inputs.rows);
    }
    const int steps = (int)(weights.pitch / FV_GEMM_STEP_BYTES);
    fv_cuda_gemm_sm90(s, &args, fv_choose_gemm_tiling(&s->cuda->shape, inputs.rows, weights.rows, steps));
}

static void run_in_passes(fv_stream *s, const fv_linear *layer, const fv_linear_args *call,
                          fv_operand weights, fv_operand inputs)
{
    const fv_finish_args rest = {
        .call = *call,
        .product = fv_product_apart(layer)
                       ? scratch_matrix(&s->cuda->products, call->out.dtype, inputs.rows, weights.rows)
                       : call->out,
        .row_scales = inputs.scales,
        .feature_scales = weights.scales,
        .bias = layer->bare_product ? layer->bias : NULL,
        .activation = layer->activation,
    };
    fv_product_run(s, layer->product, &weights, &inputs, &rest.product,
                   call->accumulate && !layer->bare_product);
    fv_cuda_finish(s, &rest);
}

void fv_cuda_linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args)
{
    assert(args->in.cols == layer->cols && args->in.rows == args->out.rows);
    if (!args->in.rows)
        return;
    fv_cuda_enter(&s->cuda->base);
    const fv_operand weights = ready_weights(s, layer), inputs = ready_inputs(s, layer, &args->in);
    (layer->product ? run_in_passes : run_fused)(s, layer, args, weights, inputs);
}
