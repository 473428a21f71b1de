#include "kernels/cuda/linear/layer.h"

#include "kernels/minifloat.h"

enum { FP8_MULTIPLE = 16 }; /* cuBLASLt needs both sides of FP8 weights to be multiples of this */

fv_linear fv_linear_describe(const fv_cuda *cuda, const fv_linear_spec *spec)
{
    const bool fp8 = spec->format == FV_WEIGHTS_FP8;
    const int cols = FV_ROUND_UP(spec->inputs, FV_COLUMN_MULTIPLE);
    const int features = fv_linear_width(spec) * (spec->activation == FV_SWIGLU ? 2 : 1);
    const size_t row_bytes =
        fp8 ? FV_ROUND_UP((size_t)cols, FP8_MULTIPLE) : (size_t)cols * fv_dtype_size(cuda->base.activations);
    return (fv_linear){
        .format = spec->format,
        .cols = cols,
        .weights = {.rows = fp8 && !cuda->hopper ? FV_ROUND_UP(features, FP8_MULTIPLE) : features,
                    .row_bytes = row_bytes,
                    .pitch = FV_ROUND_UP(row_bytes, FV_SM90_STEP_BYTES)},
        .norm = spec->norm,
        /* An input that is quantized must be normalised first, so its norm cannot wait for the GEMM. */
        .fused_norm = cuda->hopper && spec->norm.kind != FV_NORM_NONE && !fp8 && !spec->fake_inputs,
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
    if (layer->format == FV_WEIGHTS_FP8)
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
    if (layer->format == FV_WEIGHTS_FP8)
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
        return fv_linear_has_separate_product(layer) ? (size_t)rows * features * fv_dtype_size(activations)
                                                     : 0;
    case FV_SCRATCH_WEIGHTS: return layer->format == FV_WEIGHTS_NVFP4 ? features * layer->weights.pitch : 0;
    default: return 0;
    }
}

fv_operand fv_linear_fp8_inputs(const fv_linear *layer, void *buffer, int rows)
{
    const size_t pitch = layer->weights.pitch;
    return (fv_operand){buffer, rows, layer->weights.row_bytes, pitch,
                        (float *)((char *)buffer + (size_t)rows * pitch)};
}

fv_partial_norm fv_linear_partial_norm(const fv_linear *layer, void *buffer, int rows)
{
    return (fv_partial_norm){layer->norm.gain, buffer,
                             (float *)((char *)buffer + (size_t)rows * layer->weights.row_bytes),
                             layer->cols / FV_MOMENT_COLS};
}

bool fv_linear_has_separate_product(const fv_linear *layer)
{
    /* SwiGLU's product is twice as wide as the output. A bare product may be padded too, and would overwrite
     * the residual. */
    return layer->matmul && (layer->activation == FV_SWIGLU || layer->bare_matmul);
}
