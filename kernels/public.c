/* libfovea_kernels: checks the caller's arguments, and hands them to a back end. */
#include <fovea/kernels.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/abi.h"
#include "base/module.h"
#include "kernels/backend.h"

enum { MAX_TOKENS = INT_MAX / FV_MASK_GROUPS, MAX_HEADS = 1 << 24, MAX_COLS = 1 << 16 };

struct fovea_kernels {
    const fv_backend_ops *ops;
    fv_backend *backend;
    fv_stream *stream;

    /* Attention's work list, and the largest call that it has room for. */
    fv_segments *segments;
    int heads, tokens, sequences;
    fv_span *spans;
};

struct fovea_patch_embedding {
    fovea_kernels *kernels;
    fv_linear *layer;
    int features, cols;
    int reserved; /* the most patches that the layer has scratch memory for */
};

static fovea_status parse_type(const char *name, fv_dtype *dtype, fovea_error *err)
{
    if (fv_parse_precision(name, dtype))
        return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "type is \"%.32s\": expected fp32, fp16 or bf16",
                   name ? name : "");
}

static fovea_status check_range(const char *name, int64_t value, int64_t low, int64_t high, fovea_error *err)
{
    if (value >= low && value <= high)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "%s is %" PRId64 ": expected %" PRId64 " to %" PRId64, name, value,
                   low, high);
}

static fovea_status check_width(const char *name, int value, int most, fovea_error *err)
{
    if (value > 0 && value <= most && value % FV_COLUMN_MULTIPLE == 0)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "%s is %d: expected a multiple of %d, up to %d", name, value,
                   FV_COLUMN_MULTIPLE, most);
}

static fovea_status check_array(const char *name, const void *data, size_t alignment, fovea_error *err)
{
    if (data && (uintptr_t)data % alignment == 0)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "%s is %p: expected an array aligned to %zu bytes", name, data,
                   alignment);
}

static fovea_status choose_scale(float given, int head_dim, float *scale, fovea_error *err)
{
    FV_TRY(check_width("head_dim", head_dim, FV_MAX_HEAD_DIM, err));
    *scale = given == 0 ? 1 / sqrtf((float)head_dim) : given;
    if (*scale > 0 && isfinite(*scale))
        return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "scale is %g: expected a positive number, or 0", given);
}

static fv_stream *on_stream(fovea_kernels *k, void *stream)
{
    if (k->ops->stream_redirect)
        k->ops->stream_redirect(k->stream, stream);
    return k->stream;
}

static fv_matrix dense(const fovea_kernels *k, const void *data, int rows, int cols)
{
    return (fv_matrix){(void *)data, k->backend->activations, rows, cols, (size_t)cols};
}

fovea_status fovea_kernels_open(int device, const char *type, fovea_kernels **kernels, fovea_error *err)
{
    fovea_error unread;
    err = err ? err : &unread;
    fv_backend_options options = {.device = device};
    const void *ops = &fv_cpu_backend;
    *kernels = NULL;
    FV_TRY(parse_type(type, &options.precision, err));
    if (device != FOVEA_KERNELS_CPU)
        FV_TRY(fv_module_load("cuda", FV_BACKEND_VERSION, &ops, err));
    else if (options.precision != FV_F32)
        return fv_fail(err, FOVEA_UNSUPPORTED, "type is %s: on the CPU, arrays are fp32", type);

    fovea_kernels *k = calloc(1, sizeof *k);
    if (!k)
        return fv_fail_memory(err);
    k->ops = ops;
    k->backend = k->ops->open(&options, err);
    k->stream = k->backend ? k->ops->stream_create(k->backend, err) : NULL;
    if (!k->stream) {
        fovea_kernels_close(k);
        return err->status;
    }
    *kernels = k;
    return FOVEA_OK;
}

void fovea_kernels_close(fovea_kernels *k)
{
    if (k && k->backend) {
        k->ops->segments_destroy(k->backend, k->segments);
        k->ops->stream_destroy(k->stream);
        k->ops->close(k->backend);
        free(k->spans);
    }
    free(k);
}

fovea_status fovea_kernels_wait(fovea_kernels *k, void *stream, fovea_error *err)
{
    return k->ops->stream_wait(on_stream(k, stream), err);
}

static fovea_status view_heads(const fovea_kernels *k, const char *name, fovea_heads given, fv_heads *heads,
                               fovea_error *err)
{
    const int64_t step = 16 / (int64_t)fv_dtype_size(k->backend->activations);
    FV_TRY(check_array(name, given.data, 16, err));
    if (given.token_stride <= 0 || given.token_stride > INT_MAX / 4 || given.head_stride < 0 ||
        given.token_stride % step || given.head_stride % step)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s has strides of %" PRId64 " and %" PRId64 ": expected multiples of %" PRId64
                       ", a token's from there to 2^29",
                       name, given.token_stride, given.head_stride, step);
    *heads = (fv_heads){given.data, (size_t)given.token_stride, (size_t)given.head_stride};
    return FOVEA_OK;
}

static fovea_status window_attention(fovea_kernels *k, void *stream, const fovea_window_attention_args *a,
                                     fovea_error *err)
{
    fv_window_args args = {.heads = a->heads,
                           .head_dim = a->head_dim,
                           .size = a->size,
                           .count = a->windows,
                           .bias = a->bias,
                           .constant_bias = a->constant_bias,
                           .bias_heads = a->bias_heads ? a->bias_heads : a->heads};
    FV_TRY(choose_scale(a->scale, a->head_dim, &args.scale, err));
    FV_TRY(check_range("heads", a->heads, 1, MAX_HEADS, err));
    FV_TRY(check_range("bias_heads", a->bias_heads, 0, a->heads, err));
    FV_TRY(check_range("size", a->size, 1, FV_MAX_WINDOW, err));
    FV_TRY(check_range("windows", a->windows, 1, MAX_TOKENS / a->size, err));
    FV_TRY(view_heads(k, "q", a->q, &args.q, err));
    FV_TRY(view_heads(k, "k", a->k, &args.k, err));
    FV_TRY(view_heads(k, "v", a->v, &args.v, err));
    FV_TRY(view_heads(k, "out", a->out, &args.out, err));
    k->ops->window_attention(on_stream(k, stream), &args);
    return FOVEA_OK;
}

fovea_status fovea_window_attention_sized(fovea_kernels *k, void *stream,
                                          const fovea_window_attention_args *args, size_t args_size,
                                          fovea_error *err)
{
    fovea_window_attention_args ours;
    FV_TRY(fv_import_struct(&ours, sizeof ours, args, args_size, "fovea_window_attention_args", err));
    return window_attention(k, stream, &ours, err);
}

static fovea_status reserve_segments(fovea_kernels *k, int heads, int tokens, int sequences, fovea_error *err)
{
    if (k->segments && heads == k->heads && tokens <= k->tokens && sequences <= k->sequences)
        return FOVEA_OK;
    k->ops->segments_destroy(k->backend, k->segments);
    k->segments = NULL;
    free(k->spans);
    k->heads = heads;
    k->tokens = FV_MAX(k->tokens, tokens);
    k->sequences = FV_MAX(k->sequences, sequences);
    k->spans = malloc((size_t)k->sequences * sizeof *k->spans);
    if (!k->spans)
        return fv_fail_memory(err);
    k->segments = k->ops->segments_create(k->backend, heads, k->tokens, k->sequences, err);
    return k->segments ? FOVEA_OK : FOVEA_INTERNAL;
}

static fovea_status attention(fovea_kernels *k, void *stream, const fovea_attention_args *a, fovea_error *err)
{
    fv_attention_args args = {.head_dim = a->head_dim};
    FV_TRY(choose_scale(a->scale, a->head_dim, &args.scale, err));
    FV_TRY(check_range("heads", a->heads, 1, MAX_COLS / a->head_dim, err));
    FV_TRY(check_range("sequences", a->sequences, 1, MAX_TOKENS, err));
    FV_TRY(check_array("qkv", a->qkv, 16, err));
    FV_TRY(check_array("out", a->out, 16, err));
    FV_TRY(check_array("lengths", a->lengths, sizeof *a->lengths, err));
    int tokens = 0;
    for (int i = 0; i < a->sequences; tokens += a->lengths[i++])
        FV_TRY(check_range("a length", a->lengths[i], 1, MAX_TOKENS - tokens, err));

    FV_TRY(reserve_segments(k, a->heads, tokens, a->sequences, err));
    for (int i = 0, first = 0; i < a->sequences; first += a->lengths[i++])
        k->spans[i] = (fv_span){first, a->lengths[i]};
    args.qkv = dense(k, a->qkv, tokens, 3 * a->heads * a->head_dim);
    args.out = dense(k, a->out, tokens, a->heads * a->head_dim);
    fv_stream *s = on_stream(k, stream);
    k->ops->segments_set(s, k->segments, k->spans, a->sequences);
    k->ops->attention(s, k->segments, &args);
    return FOVEA_OK;
}

fovea_status fovea_attention_sized(fovea_kernels *k, void *stream, const fovea_attention_args *args,
                                   size_t args_size, fovea_error *err)
{
    fovea_attention_args ours;
    FV_TRY(fv_import_struct(&ours, sizeof ours, args, args_size, "fovea_attention_args", err));
    return attention(k, stream, &ours, err);
}

fovea_status fovea_patch_embedding_create(fovea_kernels *k, const void *weights, const float *bias,
                                          int features, int values, fovea_patch_embedding **embedding,
                                          fovea_error *err)
{
    *embedding = NULL;
    FV_TRY(check_array("weights", weights, 1, err));
    FV_TRY(check_width("features", features, MAX_COLS, err));
    FV_TRY(check_range("values", values, 1, MAX_COLS, err));
    fovea_patch_embedding *e = malloc(sizeof *e);
    if (!e)
        return fv_fail_memory(err);
    const fv_linear_spec spec = {
        .inputs = values,
        .outputs = features,
        .slices = {{.data = weights, .dtype = k->backend->activations, .rows = features}},
        .bias = bias};
    *e = (fovea_patch_embedding){k, k->ops->linear_pack(k->backend, &spec, err), features,
                                 FV_ROUND_UP(values, FV_COLUMN_MULTIPLE), 0};
    if (!e->layer) {
        free(e);
        return err ? err->status : FOVEA_INTERNAL;
    }
    *embedding = e;
    return FOVEA_OK;
}

void fovea_patch_embedding_destroy(fovea_patch_embedding *e)
{
    if (e)
        e->kernels->ops->linear_destroy(e->kernels->backend, e->layer);
    free(e);
}

fovea_status fovea_embed_patches(fovea_patch_embedding *e, void *stream, const void *patches, void *out,
                                 int count, fovea_error *err)
{
    fovea_kernels *k = e->kernels;
    FV_TRY(check_array("patches", patches, 16, err));
    FV_TRY(check_array("out", out, 16, err));
    FV_TRY(check_range("count", count, 1, MAX_TOKENS, err));
    if (count > e->reserved) {
        FV_TRY(k->ops->linear_reserve(k->backend, e->layer, count, err));
        e->reserved = count;
    }
    const fv_linear_args args = {.in = dense(k, patches, count, e->cols),
                                 .out = dense(k, out, count, e->features)};
    k->ops->linear(on_stream(k, stream), e->layer, &args);
    return FOVEA_OK;
}

fovea_status fovea_fake_quantize_nvfp4(fovea_kernels *k, void *stream, const char *type, const void *in,
                                       void *out, int64_t rows, int64_t cols, const float *amax,
                                       fovea_error *err)
{
    const int64_t most = INT64_C(1) << 38;
    fv_fake_nvfp4_args args = {.in = in, .out = out, .rows = rows, .cols = cols, .amax = amax};
    FV_TRY(parse_type(type, &args.dtype, err));
    FV_TRY(check_range("cols", cols, 0, most, err));
    FV_TRY(check_range("rows", rows, 0, most / FV_MAX(cols, 16), err));
    if (!rows || !cols)
        return FOVEA_OK;
    FV_TRY(check_array("in", in, fv_dtype_size(args.dtype), err));
    FV_TRY(check_array("out", out, fv_dtype_size(args.dtype), err));
    FV_TRY(check_array("amax", amax, sizeof *amax, err));
    k->ops->fake_nvfp4(on_stream(k, stream), &args);
    return FOVEA_OK;
}
