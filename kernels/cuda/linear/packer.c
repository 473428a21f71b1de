/* Making a linear layer: its place in device memory, its upload, and the scratch that it will need. */
#include "kernels/cuda/linear/layer.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/cuda/ops.h"
#include "kernels/cuda/linear/weight_arena.h"
#include "kernels/minifloat.h"

/* What the scratch held is lost. */
static fovea_status grow(fv_cuda *cuda, fv_scratch *scratch, size_t bytes, fovea_error *err)
{
    if (bytes <= scratch->bytes)
        return FOVEA_OK;
    cudaFree(scratch->data);
    scratch->data = fv_cuda_alloc(&cuda->base, FV_MEMORY_DEVICE, bytes, err);
    scratch->bytes = scratch->data ? bytes : 0;
    return scratch->data ? FOVEA_OK : FOVEA_INTERNAL;
}

static void upload(fv_cuda *cuda, void *to, const void *from, size_t bytes)
{
    fv_cuda_check(cuda, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda->pack_stream->handle),
                  "uploading weights");
}

/* Makes `spec`, its norm aside, point to copies in the upload scratch. */
static fovea_status upload_spec(fv_cuda *cuda, fv_linear_spec *spec, fovea_error *err)
{
    const size_t in = (size_t)spec->inputs, by_output = (size_t)spec->outputs * 4;
    struct {
        const void **data;
        size_t bytes;
    } pieces[3 + 2 * FV_COUNT(spec->parts)] = {{(const void **)&spec->bias, by_output},
                                               {(const void **)&spec->scale, by_output},
                                               {(const void **)&spec->order, by_output}};
    const size_t blocks = FV_DIV_UP(in, FV_NVFP4_BLOCK);
    for (size_t i = 0, at = 3; i < FV_COUNT(spec->parts); i++) {
        fv_weight_rows *part = &spec->parts[i];
        const size_t by_format[][2] = {[FV_WEIGHTS_FLOAT] = {in * fv_dtype_size(part->dtype), 0},
                                       [FV_WEIGHTS_FP8] = {in, sizeof(float)},
                                       [FV_WEIGHTS_NVFP4] = {blocks * FV_NVFP4_BLOCK / 2, blocks}};
        pieces[at].data = &part->data;
        pieces[at++].bytes = (size_t)part->rows * by_format[spec->format][0];
        pieces[at].data = &part->scales;
        pieces[at++].bytes = (size_t)part->rows * by_format[spec->format][1];
    }

    size_t total = 0;
    for (size_t i = 0; i < FV_COUNT(pieces); i++)
        total += FV_ROUND_UP(pieces[i].bytes, 256);
    FV_TRY(grow(cuda, &cuda->upload, total, err));

    char *next = cuda->upload.data;
    for (size_t i = 0; i < FV_COUNT(pieces); i++) {
        if (*pieces[i].data && pieces[i].bytes) {
            upload(cuda, next, *pieces[i].data, pieces[i].bytes);
            *pieces[i].data = next;
            next += FV_ROUND_UP(pieces[i].bytes, 256);
        }
    }
    return FOVEA_OK;
}

static void describe(const fv_cuda *cuda, const fv_linear_spec *spec, fv_linear *layer)
{
    const bool fp8 = spec->format == FV_WEIGHTS_FP8;
    *layer = (fv_linear){
        .format = spec->format,
        .cols = FV_ROUND_UP(spec->inputs, FV_COLUMN_MULTIPLE),
        .norm = spec->norm,
        .finishes_norm = cuda->hopper && spec->norm.kind != FV_NORM_NONE && !fp8 && !spec->fake_inputs,
        .fake_inputs = spec->fake_inputs,
        .activation = spec->activation,
    };
    /* In FP8, cuBLASLt wants both sides in multiples of 16. */
    const size_t cols = (size_t)layer->cols;
    fv_operand *w = &layer->weights;
    const int features = fv_linear_width(spec) * (spec->activation == FV_SWIGLU ? 2 : 1);
    w->rows = fp8 && !cuda->hopper ? FV_ROUND_UP(features, 16) : features;
    w->row_bytes = fp8 ? FV_ROUND_UP(cols, 16) : cols * fv_dtype_size(cuda->base.activations);
    w->pitch = FV_ROUND_UP(w->row_bytes, FV_GEMM_STEP_BYTES);
}

static void *next_piece(char *memory, size_t *used, size_t bytes)
{
    *used += FV_ROUND_UP(bytes, 256);
    return memory ? memory + *used - FV_ROUND_UP(bytes, 256) : NULL;
}

/* Points the layer into its memory, if it has that yet, and returns how much it takes. */
static size_t lay_out(fv_linear *layer)
{
    const size_t rows = (size_t)layer->weights.rows, by_col = (size_t)layer->cols * sizeof(float);
    size_t used = 0;
    if (layer->format == FV_WEIGHTS_NVFP4) {
        fv_nvfp4_weights *w = &layer->nvfp4;
        w->blocks = FV_DIV_UP(layer->cols, FV_NVFP4_BLOCK);
        w->codes = next_piece(layer->memory, &used, rows * (size_t)w->blocks * FV_NVFP4_BLOCK / 2);
        w->block_scales = next_piece(layer->memory, &used, rows * (size_t)w->blocks);
        w->row_scales = next_piece(layer->memory, &used, rows * sizeof(float));
    } else {
        layer->weights.data = next_piece(layer->memory, &used, rows * layer->weights.pitch);
    }
    if (layer->format == FV_WEIGHTS_FP8)
        layer->weights.scales = next_piece(layer->memory, &used, rows * sizeof(float));
    layer->bias = next_piece(layer->memory, &used, rows * sizeof(float));
    if (layer->norm.kind != FV_NORM_NONE) {
        layer->norm.gain = next_piece(layer->memory, &used, by_col);
        layer->norm.bias = next_piece(layer->memory, &used, by_col);
    }
    if (layer->finishes_norm)
        layer->gained_sums = next_piece(layer->memory, &used, rows * sizeof(float));
    return used;
}

static fovea_status choose_product(fv_cuda *cuda, fv_linear *layer, fovea_error *err)
{
    /* FP8's scales come after the product, and so all else does. fp32 is summed in slices, each of which
     * would be rounded to the size of the residual. */
    const fv_dtype dtype = cuda->base.activations;
    const bool bare = layer->bare_product = layer->format == FV_WEIGHTS_FP8 || dtype == FV_F32;
    /* cuBLASLt's GELU is the tanh form, with a rough tanh. */
    const bool gelu = !bare && (layer->activation == FV_GELU_TANH ||
                                (layer->activation == FV_GELU_ERF && dtype == FV_BF16));
    if (gelu)
        layer->activation = FV_IDENTITY;
    layer->product =
        fv_product_create(cuda->cublaslt, dtype, &layer->weights, bare ? NULL : layer->bias, gelu, err);
    return layer->product ? FOVEA_OK : FOVEA_UNSUPPORTED;
}

/* An activation times its gain must not overflow fp16. So a large gain passes a power of two, which changes
 * no rounding, on to the weights. */
static fovea_status upload_norm(fv_cuda *cuda, const fv_norm *norm, const fv_linear *layer, float *factor,
                                fovea_error *err)
{
    const size_t count = (size_t)layer->cols;
    float *gain = malloc(count * sizeof *gain);
    if (!gain)
        return fv_fail_memory(err);
    for (size_t i = 0; layer->finishes_norm && i < count; i++)
        while (fabsf(norm->gain[i]) > *factor && *factor < 256)
            *factor *= 2;
    for (size_t i = 0; i < count; i++)
        gain[i] = norm->gain[i] / *factor;
    upload(cuda, (float *)layer->norm.gain, gain, count * sizeof *gain); /* returns once it has read them */
    free(gain);
    if (norm->bias) /* otherwise it stays zero */
        upload(cuda, (float *)layer->norm.bias, norm->bias, count * sizeof *gain);
    return FOVEA_OK;
}

static fovea_status pack(fv_cuda *cuda, const fv_linear_spec *spec, fv_linear *layer, fovea_error *err)
{
    const bool fp8 = spec->format == FV_WEIGHTS_FP8;
    if (spec->format != FV_WEIGHTS_FLOAT && !(cuda->base.weight_formats >> spec->format & 1))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "FP8 needs compute capability 8.9 and bf16 activations, not %s in %s", cuda->base.name,
                       fv_dtype_name(cuda->base.activations));
    if (spec->inputs > FV_CUDA_MAX_NORMED && (spec->norm.kind != FV_NORM_NONE || fp8 || spec->fake_inputs))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "a layer has %d inputs; a GPU normalises or quantizes at most %d", spec->inputs,
                       FV_CUDA_MAX_NORMED);
    describe(cuda, spec, layer);
    layer->memory = fv_slab_take(cuda, lay_out(layer), err);
    if (!layer->memory)
        return FOVEA_INTERNAL;
    layer->bytes = lay_out(layer);
    cuda->weight_bytes += layer->bytes;

    float gain_factor = 1;
    if (spec->norm.kind != FV_NORM_NONE)
        FV_TRY(upload_norm(cuda, &spec->norm, layer, &gain_factor, err));
    if (!cuda->hopper)
        FV_TRY(choose_product(cuda, layer, err));

    fv_pack_args args = {*spec,
                         gain_factor,
                         layer->weights,
                         layer->nvfp4,
                         layer->gained_sums,
                         layer->bias,
                         cuda->hopper || layer->bare_product ? FV_F32 : cuda->base.activations};
    args.spec.norm = layer->finishes_norm ? layer->norm : (fv_norm){0};
    FV_TRY(upload_spec(cuda, &args.spec, err));
    fv_cuda_pack(cuda->pack_stream, &args);
    return fv_cuda_stream_wait(cuda->pack_stream, err);
}

fv_linear *fv_cuda_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    fv_linear *layer = calloc(1, sizeof *layer);
    pthread_mutex_lock(&cuda->pack_lock);
    const fovea_status status = layer ? pack(cuda, spec, layer, err) : fv_fail_memory(err);
    pthread_mutex_unlock(&cuda->pack_lock);
    if (status == FOVEA_OK)
        return layer;
    fv_cuda_linear_destroy(b, layer);
    return NULL;
}

/* As linear.c uses it. */
static size_t input_scratch_bytes(const fv_linear *layer, size_t rows)
{
    if (layer->format == FV_WEIGHTS_FP8)
        return rows * (layer->weights.pitch + sizeof(float));
    if (layer->finishes_norm)
        return rows * (layer->weights.row_bytes +
                       FV_DIV_UP((size_t)layer->cols, FV_MOMENT_SPAN) * 2 * sizeof(float));
    return layer->fake_inputs || layer->norm.kind != FV_NORM_NONE ? rows * layer->weights.row_bytes : 0;
}

fovea_status fv_cuda_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    const size_t rows = (size_t)max_rows, features = (size_t)layer->weights.rows;
    pthread_mutex_lock(&cuda->pack_lock);
    cudaFree(cuda->upload.data); /* packing is over */
    cuda->upload = (fv_scratch){0};
    fovea_status status = grow(cuda, layer->finishes_norm ? &cuda->half_normed : &cuda->normed,
                               input_scratch_bytes(layer, rows), err);
    if (status == FOVEA_OK && fv_product_apart(layer))
        status = grow(cuda, &cuda->products, rows * features * fv_dtype_size(b->activations), err);
    if (status == FOVEA_OK && layer->format == FV_WEIGHTS_NVFP4)
        status = grow(cuda, &cuda->expanded, features * layer->weights.pitch, err);
    pthread_mutex_unlock(&cuda->pack_lock);
    return status;
}

void fv_cuda_linear_destroy(fv_backend *b, fv_linear *layer)
{
    if (!layer)
        return;
    fv_cuda *cuda = fv_cuda_enter(b);
    pthread_mutex_lock(&cuda->pack_lock);
    cuda->weight_bytes -= layer->bytes;
    fv_slab_give_back(cuda, layer->memory);
    pthread_mutex_unlock(&cuda->pack_lock);
    fv_product_destroy(layer->product);
    free(layer);
}
