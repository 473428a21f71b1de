/* The CUDA module's table of operations. */
#include "base/module.h"
#include "kernels/cuda/attention/launchers.h"
#include "kernels/cuda/attention/select.h"
#include "kernels/cuda/attention/work_list.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/linear/packer.h"
#include "kernels/cuda/linear/run.h"
#include "kernels/cuda/pixels/launchers.h"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/runtime/event.h"
#include "kernels/cuda/runtime/graph.h"
#include "kernels/cuda/runtime/stream.h"
#include "kernels/cuda/video/nvdec.h"

static const fv_backend_ops ops;

static fv_backend *open_backend(const fv_backend_options *options, fovea_error *err)
{
    fv_backend *b = fv_cuda_open(&ops, options, err);
#ifdef FV_HAVE_NVDEC
    if (b)
        b->video = &fv_nvdec;
#endif
    return b;
}

static const fv_backend_ops ops = {
    .open = open_backend,
    .close = fv_cuda_close,
    .alloc = fv_cuda_alloc,
    .free = fv_cuda_free,
    .copy = fv_cuda_copy,
    .memory_used = fv_cuda_memory_used,
    .stream_create = fv_cuda_stream_create,
    .stream_redirect = fv_cuda_stream_redirect,
    .stream_destroy = fv_cuda_stream_destroy,
    .stream_wait = fv_cuda_stream_wait,
    .event_create = fv_cuda_event_create,
    .event_destroy = fv_cuda_event_destroy,
    .event_record = fv_cuda_event_record,
    .stream_follow = fv_cuda_stream_follow,
    .event_wait = fv_cuda_event_wait,
    .event_is_pending = fv_cuda_event_is_pending,
    .event_elapsed_ms = fv_cuda_event_elapsed_ms,
    .graph_begin = fv_cuda_graph_begin,
    .graph_end = fv_cuda_graph_end,
    .graph_replay = fv_cuda_graph_replay,
    .graph_destroy = fv_cuda_graph_destroy,
    .linear_pack = fv_cuda_linear_pack,
    .linear_reserve = fv_cuda_linear_reserve,
    .linear_destroy = fv_cuda_linear_destroy,
    .segments_create = fv_cuda_segments_create,
    .segments_set = fv_cuda_segments_set,
    .segments_destroy = fv_cuda_segments_destroy,
    .jpeg = fv_cuda_jpeg,
    .resize = fv_cuda_resize,
    .patchify = fv_cuda_patchify,
    .positions = fv_cuda_positions,
    .linear = fv_cuda_linear,
    .norm = fv_cuda_norm,
    .attention = fv_cuda_attention,
    .window_attention = fv_cuda_window_attention,
    .attention_pool = fv_cuda_attention_pool,
    .gather = fv_cuda_gather,
    .fake_nvfp4 = fv_cuda_fake_nvfp4,
    .write_output = fv_cuda_write_output,
};

FV_MODULE(FV_BACKEND_VERSION, &ops);
