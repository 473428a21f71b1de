#include "kernels/cuda/linear/run.h"

#include <assert.h>

#include "kernels/cuda/linear/layer.h"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/runtime/stream.h"

static fv_operand prepare_weights(fv_stream *s, const fv_linear *layer)
{
    fv_operand weights = layer->weights;
    if (layer->format == FV_WEIGHTS_NVFP4) {
        weights.data = fv_linear_scratch(s->cuda, layer, FV_SCRATCH_WEIGHTS, 0);
        fv_cuda_expand_nvfp4(s, &layer->nvfp4, &weights);
    }
    return weights;
}

/* Normalises and quantizes the input, as far as the layer asks for either. A fused norm is left for later. */
static fv_operand prepare_inputs(fv_stream *s, const fv_linear *layer, const fv_matrix *in)
{
    if (fv_traits_of(layer->format)->rounds_inputs) {
        const fv_operand quantized = fv_linear_quantized_inputs(s->cuda, layer, in->rows);
        fv_cuda_norm_to_bytes(s, &layer->norm, in, &quantized);
        return quantized;
    }
    if (!layer->fake_inputs && (layer->fused_norm || layer->norm.kind == FV_NORM_NONE))
        return fv_operand_of(in);
    const fv_matrix normed = fv_linear_scratch_matrix(s->cuda, layer, FV_SCRATCH_INPUTS, in->rows, in->cols);
    (layer->fake_inputs ? fv_cuda_norm_to_nvfp4 : fv_cuda_norm)(s, &layer->norm, in, &normed);
    return fv_operand_of(&normed);
}

void fv_cuda_linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args)
{
    assert(args->in.cols == layer->cols && args->in.rows == args->out.rows);
    if (!args->in.rows)
        return;
    fv_cuda_enter(&s->cuda->base);

    /* From here on, the two halves of the fused-norm promise say what the GEMMs really do. */
    fv_linear_args call = *args;
    const fv_linear *next = args->next_layer;
    if (!(layer->method->fuses_norms && next && next->fused_norm && next->cols % FV_MOMENT_COLS == 0))
        call.next_layer = NULL;
    call.norm_prepared &= s->norm_begun;
    s->norm_begun = call.next_layer || call.norm_prepared;

    const fv_operand weights = prepare_weights(s, layer), inputs = prepare_inputs(s, layer, &args->in);
    layer->method->run(s, layer, &call, weights, inputs);
}
