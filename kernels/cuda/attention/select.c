#include "kernels/cuda/attention/select.h"

#include <assert.h>

#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/runtime/stream.h"

/* Short spans of equal length can run as windows. That takes half the time at 50 rows, and saves nothing at
 * 128. fp32 keeps to its own kernel, which is more exact. */
static bool suits_windows(const fv_attention_args *args)
{
    enum { MAX_SPAN_ROWS = 64 };
    return args->uniform_rows && args->uniform_rows <= MAX_SPAN_ROWS && args->qkv.dtype != FV_F32;
}

static void attend_in_windows(fv_stream *s, int heads, const fv_attention_args *args)
{
    char *q = args->qkv.data;
    const size_t third = (size_t)args->out.cols * fv_dtype_size(args->qkv.dtype); /* of a row, in bytes */
    const size_t head = (size_t)args->head_dim;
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
    const fv_work_list list = fv_work_list_of(segments);
    assert(args->out.cols == list.heads * args->head_dim && args->head_dim <= FV_MAX_HEAD_DIM);
    if (suits_windows(args))
        attend_in_windows(s, list.heads, args);
    else if (fv_cuda_enter(&s->cuda->base)->set->wgmma)
        fv_cuda_attention_sm90(s, &list, args);
    else if (args->qkv.dtype == FV_F32)
        fv_cuda_attention_f32(s, &list, args);
    else
        fv_cuda_attention_sm80(s, &list, args);
}
