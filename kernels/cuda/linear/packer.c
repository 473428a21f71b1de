#include "kernels/cuda/linear/packer.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/cuda/linear/layer.h"
#include "kernels/cuda/linear/weight_arena.h"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/runtime/stream.h"

struct fv_packer {
    pthread_mutex_t lock; /* guards the rest, and every change to the back end's scratch and cuBLASLt */
    fv_stream *stream;
    fv_weight_arena *arena;
    size_t weight_bytes;
};

fv_packer *fv_packer_create(fv_cuda *cuda, fovea_error *err)
{
    fv_packer *packer = fv_cuda_new(sizeof *packer, err);
    if (!packer)
        return NULL;
    *packer = (fv_packer){.lock = PTHREAD_MUTEX_INITIALIZER};
    if ((packer->arena = fv_weight_arena_create(&cuda->base, err)) &&
        (packer->stream = fv_cuda_stream_create(&cuda->base, err)))
        return packer;
    fv_packer_destroy(packer);
    return NULL;
}

void fv_packer_destroy(fv_packer *packer)
{
    if (!packer)
        return;
    fv_cuda_stream_destroy(packer->stream);
    fv_weight_arena_destroy(packer->arena);
    free(packer);
}

size_t fv_packer_weight_bytes(const fv_packer *packer)
{
    return packer->weight_bytes;
}

/* ---- Uploading ---- */

/* `from` is pageable memory, which the runtime has read by the time that it returns. */
static void upload(fv_cuda *cuda, void *to, const void *from, size_t bytes)
{
    fv_cuda_check(cuda, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda->packer->stream->handle),
                  "uploading weights");
}

/* Copies the arrays of `spec`, except those of its norm, to the upload buffer, and points `spec` to them. */
static fovea_status upload_spec(fv_cuda *cuda, fv_linear_spec *spec, fovea_error *err)
{
    const size_t by_output = (size_t)spec->outputs * 4;
    struct {
        const void **data;
        size_t bytes;
    } arrays[3 + 2 * FV_COUNT(spec->slices)] = {{(const void **)&spec->bias, by_output},
                                                {(const void **)&spec->scale, by_output},
                                                {(const void **)&spec->order, by_output}};
    for (size_t i = 0, at = 3; i < FV_COUNT(spec->slices); i++) {
        fv_weight_rows *tensor = &spec->slices[i];
        arrays[at].data = &tensor->data;
        arrays[at++].bytes =
            (size_t)tensor->rows * fv_stored_row_bytes(spec->format, tensor->dtype, spec->inputs);
        arrays[at].data = &tensor->scales;
        arrays[at++].bytes = (size_t)tensor->rows * fv_stored_scale_bytes(spec->format, spec->inputs);
    }

    size_t total = 0;
    for (size_t i = 0; i < FV_COUNT(arrays); i++)
        total += FV_ROUND_UP(arrays[i].bytes, FV_CUDA_ALIGNMENT);
    FV_TRY(fv_scratch_reserve(cuda->scratch, FV_SCRATCH_UPLOAD, total, err));

    char *next = fv_scratch_get(cuda->scratch, FV_SCRATCH_UPLOAD, total);
    for (size_t i = 0; i < FV_COUNT(arrays); i++) {
        if (*arrays[i].data && arrays[i].bytes) {
            upload(cuda, next, *arrays[i].data, arrays[i].bytes);
            *arrays[i].data = next;
            next += FV_ROUND_UP(arrays[i].bytes, FV_CUDA_ALIGNMENT);
        }
    }
    return FOVEA_OK;
}

/* A fused norm stores activations times the gain before they are normalised, which could overflow fp16. So
 * the gain is divided by this factor and the weights are multiplied by it. A power of two changes no
 * rounding. */
static float choose_gain_factor(const fv_linear *layer, const float *gain)
{
    enum { MAX_FACTOR = 256 };
    float factor = 1;
    for (int i = 0; layer->fused_norm && i < layer->cols; i++)
        while (fabsf(gain[i]) > factor && factor < MAX_FACTOR)
            factor *= 2;
    return factor;
}

static fovea_status upload_norm(fv_cuda *cuda, const fv_norm *norm, const fv_linear *layer, float gain_factor,
                                fovea_error *err)
{
    const size_t count = (size_t)layer->cols;
    float *gain = malloc(count * sizeof *gain);
    if (!gain)
        return fv_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        gain[i] = norm->gain[i] / gain_factor;
    upload(cuda, (float *)layer->norm.gain, gain, count * sizeof *gain);
    free(gain);
    if (norm->bias) /* otherwise the layer's copy stays zero */
        upload(cuda, (float *)layer->norm.bias, norm->bias, count * sizeof *gain);
    return FOVEA_OK;
}

/* ---- Packing ---- */

static fovea_status check_supported(const fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    if (spec->format != FV_WEIGHTS_FLOAT && !(b->weight_formats >> spec->format & 1))
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s bf16 activations, not %s in %s",
                       spec->format == FV_WEIGHTS_FP8 ? "FP8 needs compute capability 8.9 and" : "INT8 needs",
                       b->name, fv_dtype_name(b->activations));
    if (spec->inputs > FV_CUDA_MAX_NORM_COLS &&
        (spec->norm.kind != FV_NORM_NONE || fv_traits_of(spec->format)->rounds_inputs || spec->fake_inputs))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "a layer has %d inputs; a GPU normalises or quantizes at most %d", spec->inputs,
                       FV_CUDA_MAX_NORM_COLS);
    return FOVEA_OK;
}

static fovea_status pack(fv_cuda *cuda, const fv_linear_spec *spec, fv_linear *layer, fovea_error *err)
{
    fv_packer *packer = cuda->packer;
    FV_TRY(check_supported(&cuda->base, spec, err));
    *layer = fv_linear_describe(cuda, spec);
    layer->memory = fv_weight_arena_take(packer->arena, fv_linear_lay_out(layer), err);
    if (!layer->memory)
        return FOVEA_INTERNAL;
    layer->bytes = fv_linear_lay_out(layer);
    packer->weight_bytes += layer->bytes;

    const float gain_factor = choose_gain_factor(layer, spec->norm.gain);
    if (spec->norm.kind != FV_NORM_NONE)
        FV_TRY(upload_norm(cuda, &spec->norm, layer, gain_factor, err));
    if (layer->method->prepare)
        FV_TRY(layer->method->prepare(cuda, layer, err));

    fv_pack_args args = {
        .spec = *spec,
        .gain_factor = gain_factor,
        .weights = layer->weights,
        .nvfp4 = layer->nvfp4,
        .gain_weight_sums = layer->gain_weight_sums,
        .bias = layer->bias,
        .bias_dtype = layer->bias_dtype,
    };
    args.spec.norm = layer->fused_norm ? layer->norm : (fv_norm){0};
    FV_TRY(upload_spec(cuda, &args.spec, err));
    fv_cuda_pack(packer->stream, &args);
    return fv_cuda_stream_wait(packer->stream, err);
}

fv_linear *fv_cuda_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    fv_linear *layer = fv_cuda_new(sizeof *layer, err);
    if (!layer)
        return NULL;
    pthread_mutex_lock(&cuda->packer->lock);
    const fovea_status status = pack(cuda, spec, layer, err);
    pthread_mutex_unlock(&cuda->packer->lock);
    if (status == FOVEA_OK)
        return layer;
    fv_cuda_linear_destroy(b, layer);
    return NULL;
}

fovea_status fv_cuda_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    fovea_status status = FOVEA_OK;
    pthread_mutex_lock(&cuda->packer->lock);
    fv_scratch_release(cuda->scratch, FV_SCRATCH_UPLOAD); /* reserving follows packing */
    for (fv_scratch_use use = 0; use < FV_SCRATCH_USES && status == FOVEA_OK; use++)
        status = fv_scratch_reserve(cuda->scratch, use,
                                    fv_linear_scratch_bytes(layer, b->activations, use, max_rows), err);
    pthread_mutex_unlock(&cuda->packer->lock);
    return status;
}

void fv_cuda_linear_destroy(fv_backend *b, fv_linear *layer)
{
    if (!layer)
        return;
    fv_packer *packer = fv_cuda_enter(b)->packer;
    pthread_mutex_lock(&packer->lock);
    packer->weight_bytes -= layer->bytes;
    fv_weight_arena_give_back(packer->arena, layer->memory);
    pthread_mutex_unlock(&packer->lock);
    fv_matmul_destroy(layer->matmul);
    free(layer);
}
