/* Lays a layer's weights out in the order in which the GEMM kernel reads them. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/minifloat.h"
#include "kernels/reference/weights.h"

_Static_assert((int)FV_DEPTH_GROUP == (int)FV_NVFP4_BLOCK, "a group has one scale");

/* One tile's columns before they are transposed. Each holds its words in the checkpoint's order, and then any
 * block scales. */
typedef struct staging {
    uint8_t *columns;
    size_t stride, scales_at;
    float *floats;
} staging;

/* The output that a packed column computes. It may lie beyond the last, as padding. */
static int output_at(const fv_linear_spec *spec, int lanes, int col)
{
    if (spec->activation != FV_SWIGLU)
        return col;
    const int vector = col / lanes;
    return 2 * (vector / 2 * lanes + col % lanes) + vector % 2;
}

/* The kernels read E4M3's NaN as a number, so the column's scale must carry it. */
static bool holds_nan(const uint8_t *codes, size_t count)
{
    return memchr(codes, 0x7f, count) || memchr(codes, 0xff, count);
}

static int32_t sum_of(const int8_t *codes, size_t count)
{
    int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += codes[i];
    return sum;
}

static void stage_quantized(fv_cpu_layer *layer, const fv_linear_spec *spec, int output, int col,
                            uint8_t *words, uint8_t *block_scales)
{
    const fv_stored_row row = fv_find_weights(spec, output);
    const size_t inputs = spec->inputs, blocks = FV_DIV_UP(inputs, FV_NVFP4_BLOCK);
    bool nan = false;
    switch (spec->format) {
    case FV_WEIGHTS_NVFP4:
        memcpy(words, row.data, FV_DIV_UP(inputs, 2));
        if (inputs % 2)
            words[inputs / 2] &= 15;
        nan = holds_nan(memcpy(block_scales, row.block_scales, blocks), blocks);
        break;
    case FV_WEIGHTS_INT8:
        layer->corrections[col] =
            -layer->kernel->input_offset * sum_of(memcpy(words, row.data, row.bytes), row.bytes);
        break;
    default: nan = holds_nan(memcpy(words, row.data, row.bytes), row.bytes);
    }
    layer->bias[col] = row.bias;
    layer->scales[col] = nan ? NAN : row.scale;
}

static void stage_tile(fv_cpu_layer *layer, const fv_linear_spec *spec, int first_col, const staging *s)
{
    const fv_gemm_kernel *kernel = layer->kernel;
    for (int col = first_col; col < first_col + kernel->tile_cols; col++) {
        uint8_t *words = s->columns + (col - first_col) * s->stride;
        const int output = output_at(spec, kernel->lanes, col);
        if (output >= spec->outputs) {
            memset(words, 0, s->stride);
        } else if (spec->format != FV_WEIGHTS_FLOAT) {
            stage_quantized(layer, spec, output, col, words, words + s->scales_at);
        } else {
            layer->bias[col] = fv_read_weights(spec, output, s->floats);
            fv_from_floats(words, kernel->operands, s->floats, spec->inputs);
        }
    }
}

static void transpose_tile(const fv_cpu_layer *layer, int tile_cols, int first_col, staging s)
{
    const size_t word = sizeof(uint32_t), words = layer->group_bytes / word;
    uint8_t *to = NULL;
    for (int depth = 0; depth < layer->depth; depth += FV_DEPTH_GROUP) {
        const size_t group = depth / FV_DEPTH_GROUP;
        if (!to || depth % layer->step == 0)
            to = fv_panel(layer, depth, first_col);
        for (size_t k = group * words; k < (group + 1) * words; k++)
            for (int i = 0; i < tile_cols; i++, to += word)
                memcpy(to, s.columns + i * s.stride + k * word, word);
        for (int i = 0; layer->format == FV_WEIGHTS_NVFP4 && i < tile_cols; i++)
            *to++ = s.columns[i * s.stride + s.scales_at + group];
    }
}

static bool pack_weights(fv_cpu_layer *layer, const fv_linear_spec *spec)
{
    const fv_gemm_kernel *kernel = layer->kernel;
    const size_t groups = layer->depth / FV_DEPTH_GROUP;
    /* The stride is an odd number of cache lines, so that the columns spread over the cache's sets. */
    staging s = {.stride = FV_ROUND_UP(groups * layer->group_bytes, 64) | 64,
                 .scales_at = groups * FV_NVFP4_BLOCK / 2};
    s.columns = calloc(kernel->tile_cols, s.stride);
    s.floats = calloc(spec->inputs, sizeof *s.floats);
    const bool room = s.columns && s.floats;
    for (int col = 0; room && col < layer->cols; col += kernel->tile_cols) {
        stage_tile(layer, spec, col, &s);
        transpose_tile(layer, kernel->tile_cols, col, s);
    }
    free(s.columns);
    free(s.floats);
    return room;
}

/* Copies the norm's gain and bias to `room`, which is zeroed and large enough for both. */
static fv_norm keep_norm(const fv_norm *norm, int inputs, float *room)
{
    if (norm->kind == FV_NORM_NONE)
        return (fv_norm){FV_NORM_NONE};
    memcpy(room, norm->gain, inputs * sizeof *room);
    if (norm->bias)
        memcpy(room + inputs, norm->bias, inputs * sizeof *room);
    return (fv_norm){norm->kind, norm->epsilon, room, room + inputs};
}

static fv_cpu_layer shape_layer(const fv_gemm_kernel *kernel, const fv_linear_spec *spec)
{
    const int depth = FV_ROUND_UP(spec->inputs, kernel->depth_unit),
              passes = FV_DIV_UP(depth, kernel->pass_depth);
    const int cols = fv_linear_width(spec) * (spec->activation == FV_SWIGLU ? 2 : 1);
    const fv_format_traits *traits = fv_traits_of(spec->format);
    const int bits =
        spec->format == FV_WEIGHTS_FLOAT ? 8 * (int)fv_dtype_size(kernel->operands) : traits->bits;
    return (fv_cpu_layer){
        .kernel = kernel,
        .inputs = FV_ROUND_UP(spec->inputs, FV_COLUMN_MULTIPLE),
        .depth = depth,
        .step = FV_ROUND_UP(FV_DIV_UP(depth, passes), kernel->depth_unit),
        .cols = FV_ROUND_UP(cols, kernel->tile_cols),
        .group_bytes = FV_DEPTH_GROUP * bits / 8 + traits->block_scales,
        .activation = spec->activation,
        .format = spec->format,
        .fake_inputs = spec->format == FV_WEIGHTS_NVFP4 && spec->fake_inputs,
    };
}

fv_linear *fv_cpu_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    fv_cpu *cpu = (fv_cpu *)b;
    const bool int8 = spec->format == FV_WEIGHTS_INT8;
    if (int8 && spec->inputs > FV_MAX_INT8_DEPTH) {
        fv_error_set(err, FOVEA_UNSUPPORTED, "a layer has %d inputs; a CPU runs at most %d in int8",
                     spec->inputs, FV_MAX_INT8_DEPTH);
        return NULL;
    }
    const fv_cpu_layer shape = shape_layer(int8 ? cpu->int8_gemm : cpu->kernels->gemm, spec);
    const size_t header = FV_ROUND_UP(sizeof shape, 64), cols = shape.cols;
    const size_t weights = FV_ROUND_UP(cols * (shape.depth / FV_DEPTH_GROUP) * shape.group_bytes, 64);
    const size_t norm = spec->norm.kind == FV_NORM_NONE ? 0 : 2 * (size_t)spec->inputs;
    const size_t bytes =
        header + weights + (2 * cols + norm) * sizeof(float) + (int8 ? cols * sizeof(int32_t) : 0);
    fv_cpu_layer *layer = fv_host_alloc(b, FV_MEMORY_DEVICE, bytes, err);
    if (!layer)
        return NULL;
    *layer = shape;
    layer->bytes = bytes;
    layer->weights = (uint8_t *)layer + header;
    layer->bias = (float *)(layer->weights + weights);
    layer->scales = layer->bias + cols;
    layer->norm = keep_norm(&spec->norm, spec->inputs, layer->scales + cols);
    layer->corrections = int8 ? (int32_t *)(layer->scales + cols + norm) : NULL;
    cpu->host.weight_bytes += bytes;
    if (!pack_weights(layer, spec)) {
        fv_cpu_linear_destroy(b, (fv_linear *)layer);
        (void)fv_fail_memory(err);
        return NULL;
    }
    return (fv_linear *)layer;
}

void fv_cpu_linear_destroy(fv_backend *b, fv_linear *layer)
{
    if (layer)
        ((fv_host *)b)->weight_bytes -= ((fv_cpu_layer *)layer)->bytes;
    fv_host_free(b, FV_MEMORY_DEVICE, layer);
}
