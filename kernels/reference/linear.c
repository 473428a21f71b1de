#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/reference/reference.h"
#include "kernels/reference/weights.h"

/* This back end's fv_linear. */
typedef struct reference_layer {
    int inputs, depth, outputs, width; /* `depth` is fv_summed_inputs */
    fv_norm norm;
    fv_activation activation;
    fv_weight_format format;
    bool fake_inputs;
    size_t bytes;
    float *bias;
    float weights[]; /* [outputs][depth]; then come the bias, and the norm's gain and bias */
} reference_layer;

static const float *keep(float *room, const float *values, int count)
{
    return values ? memcpy(room, values, (size_t)count * sizeof *room) : NULL;
}

fv_linear *fv_reference_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    const size_t inputs = spec->inputs, depth = fv_summed_inputs(spec), outputs = spec->outputs;
    const size_t bytes = sizeof(reference_layer) + (outputs * depth + outputs + 2 * inputs) * sizeof(float);
    reference_layer *layer = fv_host_alloc(b, FV_MEMORY_DEVICE, bytes, err);
    if (!layer)
        return NULL;
    *layer = (reference_layer){
        .inputs = spec->inputs,
        .depth = (int)depth,
        .outputs = spec->outputs,
        .width = fv_linear_width(spec),
        .norm = spec->norm,
        .activation = spec->activation,
        .format = spec->format,
        .fake_inputs = spec->fake_inputs,
        .bytes = bytes,
        .bias = layer->weights + outputs * depth,
    };
    for (int i = 0; i < spec->outputs; i++)
        layer->bias[i] = fv_read_weights(spec, i, layer->weights + i * depth);
    if (spec->norm.kind != FV_NORM_NONE) {
        layer->norm.gain = keep(layer->bias + outputs, spec->norm.gain, spec->inputs);
        layer->norm.bias = keep(layer->bias + outputs + inputs, spec->norm.bias, spec->inputs);
    }
    ((fv_host *)b)->weight_bytes += bytes;
    return (fv_linear *)layer;
}

fovea_status fv_reference_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err)
{
    (void)b, (void)layer, (void)max_rows, (void)err;
    return FOVEA_OK;
}

void fv_reference_linear_destroy(fv_backend *b, fv_linear *layer)
{
    if (layer)
        ((fv_host *)b)->weight_bytes -= ((reference_layer *)layer)->bytes;
    fv_host_free(b, FV_MEMORY_DEVICE, layer);
}

static double product(const reference_layer *layer, const float *in, int output)
{
    if (output >= layer->outputs)
        return 0;
    const float *weights = layer->weights + (size_t)output * layer->depth;
    return fv_reference_dot(in, weights, layer->depth) + layer->bias[output];
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double activated(const reference_layer *layer, const float *in, int col)
{
    const double x = product(layer, in, layer->activation == FV_SWIGLU ? 2 * col : col);
    switch (layer->activation) {
    case FV_GELU_ERF: return x / 2 * (1 + erf(x / sqrt(2)));
    case FV_GELU_TANH: return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case FV_GELU_QUICK: return x * sigmoid(1.702 * x);
    case FV_SWIGLU: return x * sigmoid(x) * product(layer, in, 2 * col + 1);
    default: return x;
    }
}

static void linear_row(const reference_layer *layer, const fv_linear_args *args, const float *in, int row)
{
    const fv_rope *rope = &args->rope;
    float *out = fv_row(&args->out, row);
    for (int col = 0; col < layer->width; col += 2) {
        double a = activated(layer, in, col), b = activated(layer, in, col + 1);
        if (rope->cos_sin && col < rope->cols) {
            const float *cos_sin = rope->cos_sin + (size_t)row * rope->head_dim + col % rope->head_dim;
            const double rotated = a * cos_sin[0] - b * cos_sin[1];
            b = b * cos_sin[0] + a * cos_sin[1];
            a = rotated;
        }
        out[col] = (float)(args->accumulate ? out[col] + a : a);
        out[col + 1] = (float)(args->accumulate ? out[col + 1] + b : b);
    }
}

void fv_reference_linear(fv_stream *s, const fv_linear *handle, const fv_linear_args *args)
{
    const reference_layer *layer = (const reference_layer *)handle;
    assert(args->in.cols == FV_ROUND_UP(layer->inputs, FV_COLUMN_MULTIPLE));
    assert(args->out.cols == layer->width && args->out.rows == args->in.rows);
    float *normed = malloc((size_t)layer->depth * sizeof *normed);
    if (!normed) {
        fv_host_of(s)->out_of_memory = true;
        return;
    }
    for (int row = 0; row < args->in.rows; row++) {
        fv_reference_norm_row(&layer->norm, fv_row(&args->in, row), normed, layer->inputs);
        if (layer->format == FV_WEIGHTS_FP8)
            fv_reference_round_fp8(normed, layer->inputs);
        else if (layer->format == FV_WEIGHTS_INT8)
            fv_reference_round_int8(normed, layer->inputs);
        else if (layer->format == FV_WEIGHTS_NVFP4 && layer->fake_inputs)
            fv_reference_round_nvfp4(normed, layer->inputs, fv_reference_largest(normed, layer->inputs));
        linear_row(layer, args, normed, row);
    }
    free(normed);
}
