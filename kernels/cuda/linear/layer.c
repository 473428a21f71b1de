#include "kernels/cuda/linear/layer.h"

/* In bytes. Kernels copy rows in units, and the packed weights' rows start on cache lines. */
enum { UNIT = 16, CACHE_LINE = 128 };

fv_linear fv_linear_describe(const fv_cuda *cuda, const fv_linear_spec *spec)
{
    const fv_linear_method *const *methods = cuda->set->methods;
    const fv_linear_method *method = methods[0]->formats >> spec->format & 1 ? methods[0] : methods[1];
    const bool quantized = fv_traits_of(spec->format)->rounds_inputs;
    const fv_weight_format operands = quantized ? spec->format : FV_WEIGHTS_FLOAT;
    const int cols = FV_ROUND_UP(spec->inputs, FV_COLUMN_MULTIPLE);
    const int features = fv_linear_width(spec) * (spec->activation == FV_SWIGLU ? 2 : 1);
    const size_t row_bytes = FV_ROUND_UP(fv_stored_row_bytes(operands, cuda->base.activations, cols), UNIT);
    return (fv_linear){
        .method = method,
        .format = spec->format,
        .cols = cols,
        .weights = {.rows = FV_ROUND_UP(features, quantized ? method->quantized_multiple : 1),
                    .row_bytes = row_bytes,
                    .pitch = FV_ROUND_UP(row_bytes, CACHE_LINE),
                    .format = operands},
        .bias_dtype = FV_F32,
        .norm = spec->norm,
        /* An input that is quantized must be normalised first, so its norm cannot wait for the GEMM. */
        .fused_norm =
            method->fuses_norms && spec->norm.kind != FV_NORM_NONE && !quantized && !spec->fake_inputs,
        .fake_inputs = spec->fake_inputs,
        .activation = spec->activation,
    };
}

static void *next_array(char *memory, size_t *used, size_t bytes)
{
    void *array = memory ? memory + *used : NULL;
    *used += FV_ROUND_UP(bytes, FV_CUDA_ALIGNMENT);
    return array;
}

size_t fv_linear_lay_out(fv_linear *layer)
{
    const size_t rows = (size_t)layer->weights.rows;
    const size_t by_row = rows * sizeof(float), by_col = (size_t)layer->cols * sizeof(float);
    size_t used = 0;
    if (layer->format == FV_WEIGHTS_NVFP4) {
        fv_nvfp4_weights *w = &layer->nvfp4;
        w->blocks = FV_DIV_UP(layer->cols, FV_NVFP4_BLOCK);
        w->codes = next_array(layer->memory, &used, rows * (size_t)w->blocks * FV_NVFP4_BLOCK / 2);
        w->block_scales = next_array(layer->memory, &used, rows * (size_t)w->blocks);
        w->row_scales = next_array(layer->memory, &used, by_row);
    } else {
        layer->weights.data = next_array(layer->memory, &used, rows * layer->weights.pitch);
    }
    if (fv_traits_of(layer->format)->row_scales)
        layer->weights.scales = next_array(layer->memory, &used, by_row);
    layer->bias = next_array(layer->memory, &used, by_row);
    if (layer->norm.kind != FV_NORM_NONE) {
        layer->norm.gain = next_array(layer->memory, &used, by_col);
        layer->norm.bias = next_array(layer->memory, &used, by_col);
    }
    if (layer->fused_norm)
        layer->gain_weight_sums = next_array(layer->memory, &used, by_row);
    return used;
}

/* ---- Scratch ---- */

static size_t input_row_bytes(const fv_linear *layer)
{
    if (fv_traits_of(layer->format)->rounds_inputs)
        return layer->weights.pitch + sizeof(float);
    const bool norm_pass = layer->norm.kind != FV_NORM_NONE && !layer->fused_norm;
    return norm_pass || layer->fake_inputs ? layer->weights.row_bytes : 0;
}

size_t fv_linear_scratch_bytes(const fv_linear *layer, fv_dtype activations, fv_scratch_use use, int rows)
{
    const size_t features = (size_t)layer->weights.rows;
    const size_t moment_bytes = FV_DIV_UP((size_t)layer->cols, FV_MOMENT_COLS) * 2 * sizeof(float);
    switch (use) {
    case FV_SCRATCH_INPUTS: return (size_t)rows * input_row_bytes(layer);
    case FV_SCRATCH_PARTIAL_NORM:
        return layer->fused_norm ? (size_t)rows * (layer->weights.row_bytes + moment_bytes) : 0;
    case FV_SCRATCH_PRODUCTS:
        return layer->separate_product ? (size_t)rows * features * fv_dtype_size(activations) : 0;
    case FV_SCRATCH_WEIGHTS: return layer->format == FV_WEIGHTS_NVFP4 ? features * layer->weights.pitch : 0;
    default: return 0;
    }
}

void *fv_linear_scratch(const fv_cuda *cuda, const fv_linear *layer, fv_scratch_use use, int rows)
{
    return fv_scratch_get(cuda->scratch, use,
                          fv_linear_scratch_bytes(layer, cuda->base.activations, use, rows));
}

fv_matrix fv_linear_scratch_matrix(const fv_cuda *cuda, const fv_linear *layer, fv_scratch_use use, int rows,
                                   int cols)
{
    return (fv_matrix){.data = fv_linear_scratch(cuda, layer, use, rows),
                       .dtype = cuda->base.activations,
                       .rows = rows,
                       .cols = cols,
                       .stride = (size_t)cols};
}

fv_operand fv_linear_quantized_inputs(const fv_cuda *cuda, const fv_linear *layer, int rows)
{
    char *buffer = fv_linear_scratch(cuda, layer, FV_SCRATCH_INPUTS, rows);
    const size_t pitch = layer->weights.pitch;
    return (fv_operand){
        buffer,       rows, layer->weights.row_bytes, pitch, (float *)(buffer + (size_t)rows * pitch),
        layer->format};
}

fv_partial_norm fv_linear_partial_norm(const fv_cuda *cuda, const fv_linear *layer, int rows)
{
    char *buffer = fv_linear_scratch(cuda, layer, FV_SCRATCH_PARTIAL_NORM, rows);
    return (fv_partial_norm){layer->norm.gain, buffer,
                             (float *)(buffer + (size_t)rows * layer->weights.row_bytes),
                             layer->cols / FV_MOMENT_COLS};
}
