/* A batch's spans as a work list on the device, and the choice of attention kernel. */
#include <assert.h>
#include <stdlib.h>

#include "kernels/cuda/launchers.h"
#include "kernels/cuda/ops.h"

typedef struct table {
    _Alignas(16) int count;
    _Alignas(16) fv_query_tile tiles[];
} table;

struct fv_segments {
    int heads, max_spans;
    table *host, *device;
};

fv_segments *fv_cuda_segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err)
{
    const size_t bytes =
        sizeof(table) + (size_t)(max_rows / FV_QUERY_BLOCK + max_spans) * sizeof(fv_query_tile);
    fv_segments *segments = fv_cuda_new(sizeof *segments, err);
    if (!segments)
        return NULL;
    *segments = (fv_segments){heads, max_spans, fv_cuda_new(bytes, err),
                              fv_cuda_alloc(b, FV_MEMORY_DEVICE, bytes, err)};
    if (segments->host && segments->device)
        return segments;
    fv_cuda_segments_destroy(b, segments);
    return NULL;
}

void fv_cuda_segments_set(fv_stream *s, fv_segments *segments, const fv_span *spans, int count)
{
    assert(count <= segments->max_spans);
    const fv_cuda *cuda = s->cuda;
    table *t = segments->host;
    t->count = fv_cut_query_tiles(spans, count, cuda->hopper ? FV_QUERY_BLOCKS_SM90 : FV_QUERY_BLOCKS_SM80,
                                  segments->heads, cuda->hopper ? cuda->shape.multiprocessors : 0, t->tiles);
    fv_cuda_write(s, segments->device, t, sizeof *t + (size_t)t->count * sizeof *t->tiles);
}

void fv_cuda_segments_destroy(fv_backend *b, fv_segments *segments)
{
    if (!segments)
        return;
    fv_cuda_free(b, FV_MEMORY_DEVICE, segments->device);
    free(segments->host);
    free(segments);
}

/* Equal short spans are windows. The choice depends on the model alone, and so not on the batch. By
 * fovea-check
 * --bench, the window kernel takes half the time at 50 rows, and no less at 128. In fp32 it is not quite as
 * exact. */
static bool suits_windows(const fv_attention_args *args)
{
    return args->uniform_rows && args->uniform_rows <= 64 && args->qkv.dtype != FV_F32;
}

static void attend_in_windows(fv_stream *s, int heads, const fv_attention_args *args)
{
    char *q = args->qkv.data;
    const size_t third = (size_t)args->out.cols * fv_dtype_size(args->qkv.dtype),
                 head = (size_t)args->head_dim;
    const fv_window_args windows = {
        .q = {q, args->qkv.stride, head},
        .k = {q + third, args->qkv.stride, head},
        .v = {q + 2 * third, args->qkv.stride, head},
        .out = {args->out.data, args->out.stride, head},
        .heads = heads,
        .head_dim = args->head_dim,
        .scale = args->scale,
        .size = args->uniform_rows,
        .count = args->qkv.rows / args->uniform_rows,
    };
    fv_cuda_window_attention(s, &windows);
}

void fv_cuda_attention(fv_stream *s, const fv_segments *segments, const fv_attention_args *args)
{
    assert(args->out.cols == segments->heads * args->head_dim && args->head_dim <= FV_MAX_HEAD_DIM);
    const fv_query_list list = {&segments->device->count, segments->device->tiles, segments->heads};
    if (suits_windows(args))
        attend_in_windows(s, segments->heads, args);
    else if (fv_cuda_enter(&s->cuda->base)->hopper)
        fv_cuda_attention_sm90(s, &list, args);
    else if (args->qkv.dtype == FV_F32)
        fv_cuda_attention_f32(s, &list, args);
    else
        fv_cuda_attention_sm80(s, &list, args);
}
