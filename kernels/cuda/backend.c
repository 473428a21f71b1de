/* The CUDA back end: the device, its memory, streams, events and graphs, and the module's table. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"
#include "kernels/cuda/linear/cublaslt.h"
#include "kernels/cuda/launchers.h"
#include "kernels/cuda/ops.h"

struct fv_event {
    fv_cuda *cuda;
    cudaEvent_t handle;
};

static const fv_backend_ops ops;

/* ---- Errors ---- */

void fv_cuda_fault(fv_cuda *cuda, const char *what, const char *why)
{
    pthread_mutex_lock(&cuda->error_lock);
    if (cuda->error.status == FOVEA_OK)
        fv_error_set(&cuda->error, FOVEA_INTERNAL, "the GPU failed (%s): %s", what, why);
    pthread_mutex_unlock(&cuda->error_lock);
}

void fv_cuda_check(fv_cuda *cuda, cudaError_t result, const char *what)
{
    if (result != cudaSuccess)
        fv_cuda_fault(cuda, what, cudaGetErrorString(result));
}

/* Reports a failure that leaves the device usable. */
static fovea_status status_of(cudaError_t result, const char *what, fovea_error *err)
{
    if (result == cudaSuccess)
        return FOVEA_OK;
    cudaGetLastError();
    return fv_fail(err, FOVEA_INTERNAL, "%s: %s", what, cudaGetErrorString(result));
}

static fovea_status first_fault(fv_cuda *cuda, fovea_error *err)
{
    pthread_mutex_lock(&cuda->error_lock);
    const fovea_status status = cuda->error.status;
    if (status != FOVEA_OK && err)
        *err = cuda->error;
    pthread_mutex_unlock(&cuda->error_lock);
    return status;
}

/* ---- Memory ---- */

void *fv_cuda_new(size_t bytes, fovea_error *err)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        (void)fv_fail_memory(err);
    return memory;
}

void *fv_cuda_alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(b);
    const bool pinned = kind == FV_MEMORY_PINNED;
    void *memory = NULL;
    bytes = FV_MAX(bytes, 1);
    const cudaError_t result = pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    if (status_of(result, "", NULL) != FOVEA_OK) {
        fv_error_set(err, FOVEA_INTERNAL, "cannot allocate %.1f MB of %s memory: %s", (double)bytes / 1e6,
                     pinned ? "pinned host" : "GPU", cudaGetErrorString(result));
        return NULL;
    }
    if (pinned)
        return memset(memory, 0, bytes);
    fv_cuda_check(cuda, cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread), "clearing memory");
    fv_cuda_check(cuda, cudaStreamSynchronize(cudaStreamPerThread), "clearing memory");
    return memory;
}

void fv_cuda_free(fv_backend *b, fv_memory_kind kind, void *memory)
{
    fv_cuda_enter(b);
    (kind == FV_MEMORY_PINNED ? cudaFreeHost : cudaFree)(memory);
}

static void copy(fv_stream *s, void *to, const void *from, size_t bytes)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, s->handle), "copying");
}

static void memory_used(const fv_backend *b, size_t *weights, size_t *scratch)
{
    const fv_cuda *cuda = (const fv_cuda *)b;
    *weights = cuda->weight_bytes;
    *scratch = cuda->normed.bytes + cuda->half_normed.bytes + cuda->products.bytes + cuda->expanded.bytes;
}

/* ---- Streams and events ---- */

static fv_stream *stream_create(fv_backend *b, fovea_error *err)
{
    fv_stream *s = fv_cuda_new(sizeof *s, err);
    if (!s)
        return NULL;
    s->cuda = fv_cuda_enter(b);
    if (status_of(cudaStreamCreateWithFlags(&s->own, cudaStreamNonBlocking), "creating a stream", err) !=
        FOVEA_OK) {
        free(s);
        return NULL;
    }
    s->handle = s->own;
    return s;
}

static void stream_redirect(fv_stream *s, void *native)
{
    s->handle = native;
}

static void stream_destroy(fv_stream *s)
{
    if (s)
        cudaStreamDestroy(s->own);
    free(s);
}

fovea_status fv_cuda_stream_wait(fv_stream *s, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaStreamSynchronize(s->handle), "running");
    return first_fault(cuda, err);
}

static fv_event *event_create(fv_backend *b, fovea_error *err)
{
    fv_event *e = fv_cuda_new(sizeof *e, err);
    if (!e)
        return NULL;
    e->cuda = fv_cuda_enter(b);
    /* Waiters sleep, rather than take a core from the decoders. */
    if (status_of(cudaEventCreateWithFlags(&e->handle, cudaEventBlockingSync), "creating an event", err) ==
        FOVEA_OK)
        return e;
    free(e);
    return NULL;
}

static void event_destroy(fv_event *e)
{
    if (e)
        cudaEventDestroy(e->handle);
    free(e);
}

static void event_record(fv_stream *s, fv_event *e)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaEventRecord(e->handle, s->handle), "recording an event");
}

static void stream_follow(fv_stream *s, fv_event *e)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaStreamWaitEvent(s->handle, e->handle, 0), "ordering streams");
}

static fovea_status event_wait(fv_event *e, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(&e->cuda->base);
    fv_cuda_check(cuda, cudaEventSynchronize(e->handle), "running");
    return first_fault(cuda, err);
}

static double event_elapsed_ms(fv_event *from, fv_event *to)
{
    float ms = 0;
    fv_cuda *cuda = fv_cuda_enter(&from->cuda->base);
    fv_cuda_check(cuda, cudaEventElapsedTime(&ms, from->handle, to->handle), "timing");
    return ms;
}

/* ---- Graphs: an fv_graph is the runtime's executable graph itself ---- */

static void graph_begin(fv_stream *s)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaStreamBeginCapture(s->handle, cudaStreamCaptureModeRelaxed), "recording a graph");
}

static fv_graph *graph_end(fv_stream *s, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    cudaGraph_t recorded = NULL;
    cudaGraphExec_t graph = NULL;
    fv_cuda_check(cuda, cudaStreamEndCapture(s->handle, &recorded), "recording a graph");
    if (recorded) {
        fv_cuda_check(cuda, cudaGraphInstantiate(&graph, recorded, 0), "building a graph");
        cudaGraphDestroy(recorded);
    }
    if (graph) /* or the first replay would pay for it */
        fv_cuda_check(cuda, cudaGraphUpload(graph, s->handle), "uploading a graph");
    if (first_fault(cuda, err) == FOVEA_OK)
        return (fv_graph *)graph;
    if (graph)
        cudaGraphExecDestroy(graph);
    return NULL;
}

static void graph_replay(fv_stream *s, fv_graph *g)
{
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    fv_cuda_check(cuda, cudaGraphLaunch((cudaGraphExec_t)g, s->handle), "replaying a graph");
}

static void graph_destroy(fv_graph *g)
{
    if (g)
        cudaGraphExecDestroy((cudaGraphExec_t)g);
}

/* ---- The device ---- */

static fovea_status choose_kernels(fv_cuda *cuda, const struct cudaDeviceProp *device,
                                   const fv_backend_options *options, fovea_error *err)
{
    if (device->major < 8)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s has compute capability %d.%d; fovea needs 8.0 or later",
                       device->name, device->major, device->minor);
    const bool possible = device->major == 9 && options->precision != FV_F32;
    const char *wanted = options->kernels ? options->kernels : possible ? "sm90" : "sm80";
    cuda->hopper = strcmp(wanted, "sm90") == 0;
    if (!cuda->hopper && strcmp(wanted, "sm80") != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "kernels \"%s\": a GPU has \"sm80\" and \"sm90\"", wanted);
    if (cuda->hopper && !possible)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "kernels \"sm90\" need a Hopper GPU and 16 bits, not %s and %s", device->name,
                       fv_precision_name(options->precision));
    cuda->base.kernels = cuda->hopper ? "sm90" : "sm80";
    cuda->overlap_launches = device->major >= 9;
    return FOVEA_OK;
}

static fovea_status start(fv_cuda *cuda, const fv_backend_options *options, fovea_error *err)
{
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found != cudaSuccess)
        return fv_fail(err, FOVEA_UNSUPPORTED, "no usable GPU: %s",
                       found == cudaErrorInsufficientDriver
                           ? "the NVIDIA driver is missing, or older than this build's CUDA"
                           : cudaGetErrorString(found));
    if (options->device < 0 || options->device >= count)
        return fv_fail(err, FOVEA_UNSUPPORTED, "there is no GPU %d: this machine shows %d, numbered from 0",
                       options->device, count);

    struct cudaDeviceProp device;
    cuda->device = options->device;
    FV_TRY(status_of(cudaGetDeviceProperties(&device, cuda->device), "querying the GPU", err));
    FV_TRY(choose_kernels(cuda, &device, options, err));
    snprintf(cuda->base.name, sizeof cuda->base.name, "%.127s", device.name);
    cuda->base.activations = options->precision;
    const bool fp8 = device.major * 10 + device.minor >= 89 && options->precision == FV_BF16;
    cuda->base.weight_formats = 1U << FV_WEIGHTS_NVFP4 | (unsigned)fp8 << FV_WEIGHTS_FP8;
    cuda->base.integrated = device.integrated;
    cuda->base.total_memory = device.totalGlobalMem;
    cuda->shape.multiprocessors = device.multiProcessorCount;

    FV_TRY(status_of(cudaSetDevice(cuda->device), "creating the CUDA context", err));
    cuda->pack_stream = stream_create(&cuda->base, err);
    if (!cuda->pack_stream)
        return FOVEA_INTERNAL;
    if (cuda->hopper)
        return status_of(fv_cuda_gemm_sm90_prepare(options->precision, &cuda->shape),
                         "loading the GEMM kernel", err);
    cuda->cublaslt = fv_cublaslt_open(err);
    return cuda->cublaslt ? FOVEA_OK : FOVEA_UNSUPPORTED;
}

static void close_backend(fv_backend *b)
{
    if (!b)
        return;
    fv_cuda *cuda = (fv_cuda *)b;
    if (cuda->pack_stream) { /* otherwise there is no context, and we would create one */
        fv_cuda_free(b, FV_MEMORY_DEVICE, cuda->upload.data);
        fv_cuda_free(b, FV_MEMORY_DEVICE, cuda->normed.data);
        fv_cuda_free(b, FV_MEMORY_DEVICE, cuda->half_normed.data);
        fv_cuda_free(b, FV_MEMORY_DEVICE, cuda->products.data);
        fv_cuda_free(b, FV_MEMORY_DEVICE, cuda->expanded.data);
    }
    fv_cublaslt_close(cuda->cublaslt);
    stream_destroy(cuda->pack_stream);
    free(cuda);
}

static fv_backend *open_backend(const fv_backend_options *options, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_new(sizeof *cuda, err);
    if (!cuda)
        return NULL;
    *cuda = (fv_cuda){
        .base.ops = &ops, .error_lock = PTHREAD_MUTEX_INITIALIZER, .pack_lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(cuda, options, err) == FOVEA_OK)
        return &cuda->base;
    close_backend(&cuda->base);
    return NULL;
}

static const fv_backend_ops ops = {
    .open = open_backend,
    .close = close_backend,
    .alloc = fv_cuda_alloc,
    .free = fv_cuda_free,
    .copy = copy,
    .memory_used = memory_used,
    .stream_create = stream_create,
    .stream_redirect = stream_redirect,
    .stream_destroy = stream_destroy,
    .stream_wait = fv_cuda_stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .stream_follow = stream_follow,
    .event_wait = event_wait,
    .event_elapsed_ms = event_elapsed_ms,
    .graph_begin = graph_begin,
    .graph_end = graph_end,
    .graph_replay = graph_replay,
    .graph_destroy = graph_destroy,
    .linear_pack = fv_cuda_linear_pack,
    .linear_reserve = fv_cuda_linear_reserve,
    .linear_destroy = fv_cuda_linear_destroy,
    .segments_create = fv_cuda_segments_create,
    .segments_set = fv_cuda_segments_set,
    .segments_destroy = fv_cuda_segments_destroy,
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
#ifdef FV_HAVE_NVJPEG
    .jpeg_create = fv_cuda_jpeg_create,
    .jpeg_decode = fv_cuda_jpeg_decode,
    .jpeg_destroy = fv_cuda_jpeg_destroy,
#endif
};

FV_MODULE(FV_BACKEND_VERSION, &ops);
