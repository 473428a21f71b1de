/* The methods that run a whole layer as one GEMM of ours. */
#include <assert.h>

#include "kernels/cuda/linear/gemm_sm80.h"
#include "kernels/cuda/linear/gemm_sm90.h"
#include "kernels/cuda/linear/layer.h"
#include "kernels/cuda/rows/launchers.h"

/* Points `args` to the input of a layer with a fused norm. If the previous GEMM has not begun that norm, a
 * pass does all of it now, except for the norm's bias, which is already in the layer's. */
static void prepare_fused_norm(fv_stream *s, const fv_linear *layer, fv_gemm_args *args)
{
    const fv_matrix *in = &args->call.in;
    const fv_matrix normed =
        fv_linear_scratch_matrix(s->cuda, layer, FV_SCRATCH_PARTIAL_NORM, in->rows, in->cols);
    args->inputs = fv_operand_of(&normed);
    if (args->call.norm_prepared) {
        args->norm = layer->norm.kind;
        args->norm_in = fv_linear_partial_norm(s->cuda, layer, in->rows);
    } else {
        const fv_norm unbiased = {layer->norm.kind, layer->norm.epsilon, layer->norm.gain, NULL};
        fv_cuda_norm(s, &unbiased, in, &normed);
    }
}

static fv_gemm_args prepare_gemm(fv_stream *s, const fv_linear *layer, const fv_linear_args *call,
                                 fv_operand weights, fv_operand inputs)
{
    fv_gemm_args args = {.call = *call,
                         .weights = weights,
                         .inputs = inputs,
                         .constant_weights = weights.data == layer->weights.data,
                         .bias = layer->bias,
                         .activation = layer->activation,
                         .epsilon = layer->norm.epsilon,
                         .gain_weight_sums = layer->gain_weight_sums};
    if (layer->fused_norm)
        prepare_fused_norm(s, layer, &args);
    if (call->next_layer) {
        assert(layer->norm.kind == FV_NORM_NONE && call->next_layer->cols == call->out.cols);
        args.norm_out = fv_linear_partial_norm(s->cuda, call->next_layer, inputs.rows);
    }
    return args;
}

static void run_sm90(fv_stream *s, const fv_linear *layer, const fv_linear_args *call, fv_operand weights,
                     fv_operand inputs)
{
    fv_gemm_args args = prepare_gemm(s, layer, call, weights, inputs);
    const int steps = (int)(weights.pitch / FV_SM90_STEP_BYTES);
    fv_cuda_gemm_sm90(
        s, &args, fv_choose_sm90_tiling(&s->cuda->shape, inputs.rows, weights.rows, steps, weights.scales));
}

static void run_sm80(fv_stream *s, const fv_linear *layer, const fv_linear_args *call, fv_operand weights,
                     fv_operand inputs)
{
    const fv_gemm_args args = prepare_gemm(s, layer, call, weights, inputs);
    fv_cuda_gemm_sm80(
        s, &args, fv_choose_sm80_tiling(&s->cuda->shape, inputs.rows, weights.rows, (int)weights.row_bytes));
}

enum { COMMON_FORMATS = 1 << FV_WEIGHTS_FLOAT | 1 << FV_WEIGHTS_NVFP4 | 1 << FV_WEIGHTS_INT8 };

const fv_linear_method fv_fused_sm90 = {.formats = COMMON_FORMATS | 1 << FV_WEIGHTS_FP8,
                                        .quantized_multiple = 1,
                                        .fuses_norms = true,
                                        .run = run_sm90};

const fv_linear_method fv_fused_sm80 = {
    .formats = COMMON_FORMATS, .quantized_multiple = 1, .fuses_norms = true, .run = run_sm80};
