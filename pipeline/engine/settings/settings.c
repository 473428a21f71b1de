#include "pipeline/engine/settings/settings.h"

#include <inttypes.h>

#include "base/cores.h"
#include "base/process.h"
#include "pipeline/media/video.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

enum {
    DEFAULT_SOURCE_PIXELS = 1 << 28, /* 16384 x 16384; the largest phone photos have 200 million */
    GRAPH_ROWS = 1280,               /* 640 x 480 fits; above it, launches hide behind the kernels */
    DEFAULT_SAMPLED_FRAMES = 768,
    DEFAULT_WATCHDOG_MS = 30000,
    MAX_SEGMENTS = 512,
    /* With sources larger than this, uploads set the pace and fuller batches gain nothing. */
    SOURCE_TO_RESIZED = 8,
    THINNEST = 200, /* arenas have room for this aspect ratio, which rounds up past max_pixels */
};

typedef struct profile {
    int64_t max_pixels;
    int batch_patches, batches, copy_threads;
    uint64_t most_staging_bytes, chunk_bytes, video_decoder_bytes;
} profile;

static profile profile_for(const fv_backend *backend)
{
    static const profile cpu = {1 << 20, 2048, 2, 1, 32 * MIB, 0, 0};
    static const profile small_gpu = {1 << 20, 4096, 2, 1, 32 * MIB, 2 * MIB, 256 * MIB};
    static const profile big_gpu = {1 << 24, 16384, 3, 4, 256 * MIB, 8 * MIB, 2 * GIB};
    if (backend->host_memory)
        return cpu;
    return backend->integrated || backend->total_memory < 20 * GIB ? small_gpu : big_gpu;
}

/* A quarter of the memory, but no less than the largest photos need, as long as that leaves half of what
 * the weights do not take. */
static uint64_t default_decode_bytes(bool host, const fv_model_info *model)
{
    const uint64_t memory = (uint64_t)fv_host_memory();
    const uint64_t weights = host ? (uint64_t)model->parameters * sizeof(float) : 0;
    const uint64_t most = (memory - FV_MIN(weights, memory / 8 * 7)) / 2;
    return FV_MIN(FV_CLAMP(memory / 4, 1 * GIB, 4 * GIB), most);
}

/* How many of the model's patches cost as much as one of 16 x 16. Swin's are 4 x 4 and merge early. */
static int patch_weight(const fv_model_info *model)
{
    return model->patch < 8 ? 256 / (model->patch * model->patch) : 1;
}

static void fill_defaults(fovea_options *o, const profile *p, bool host, const fv_model_info *model)
{
    const int cores = fv_usable_cores();
    if (!o->threads)
        o->threads = cores;
    if (!o->decode_threads)
        o->decode_threads = host ? FV_MAX(cores / 2, 2) : cores;
    if (!o->batch_patches)
        o->batch_patches = p->batch_patches * patch_weight(model);
    if (model->fixed_size)
        o->max_pixels = model->max_pixels;
    if (!o->max_pixels)
        o->max_pixels = FV_MIN(model->max_pixels, p->max_pixels);
    if (!o->max_source_pixels)
        o->max_source_pixels = DEFAULT_SOURCE_PIXELS;
    if (!o->decode_bytes)
        o->decode_bytes = default_decode_bytes(host, model);
    if (!o->max_video_seconds)
        o->max_video_seconds = FV_DEFAULT_VIDEO_SECONDS;
    if (!o->max_video_frames)
        o->max_video_frames = FV_DEFAULT_VIDEO_FRAMES;
    if (!o->max_video_pixels)
        o->max_video_pixels = FV_DEFAULT_VIDEO_PIXELS;
    if (!o->max_sampled_frames)
        o->max_sampled_frames = FV_MAX(model->clip.max_frames, DEFAULT_SAMPLED_FRAMES);
    if (!o->watchdog_ms)
        o->watchdog_ms = DEFAULT_WATCHDOG_MS * (o->measure_layers ? 200 : 1); /* a pass for each layer */
}

fv_sizing fv_default_sizing(const fv_settings *settings)
{
    const fv_model_info *info = settings->model_info;
    const int64_t max_pixels = FV_MIN(info->max_pixels, settings->options.max_pixels);
    return (fv_sizing){.min_pixels = FV_MIN(info->min_pixels, max_pixels), .max_pixels = max_pixels};
}

/* Makes room for a picture of this size to run alone, if the model takes it. */
static void allow_for(fv_batch_usage *capacity, const fv_settings *settings, int width, int height)
{
    fv_sizing sizing = fv_default_sizing(settings);
    sizing.width = width;
    sizing.height = height;
    fv_geometry geometry;
    fovea_error refusal;
    if (fv_model_geometry(settings->model, &sizing, &geometry, &refusal) == FOVEA_OK)
        capacity->rows = FV_MAX(capacity->rows, geometry.rows);
}

static void plan_rows(fv_settings *settings)
{
    const fovea_options *o = &settings->options;
    const fv_model_info *info = settings->model_info;
    const int block = info->merge * info->merge, largest = (int)(o->max_pixels / info->patch / info->patch);
    const int smallest = info->fixed_size ? largest : block;

    /* Video may fill only half of a batch. A new picture can find one batch running and one queued, and then
     * joins a third, so behind a video it waits for less than the time of two full batches. */
    fv_batch_usage capacity = {.patches = o->batch_patches, .video_patches = o->batch_patches / 2};
    capacity.segments = FV_CLAMP(o->batch_patches / smallest, 1, MAX_SEGMENTS);
    capacity.rows = FV_MAX(o->batch_patches + capacity.segments * info->prefix, largest + info->prefix);
    allow_for(&capacity, settings, THINNEST, 1);
    allow_for(&capacity, settings, THINNEST * 1024, 1024);
    capacity.rows = FV_ROUND_UP(capacity.rows, block);
    settings->capacity = capacity;
}

static void plan_bytes(fv_settings *settings, const profile *p)
{
    fovea_options *o = &settings->options;
    const fv_model_info *info = settings->model_info;
    fv_batch_usage *capacity = &settings->capacity;
    const size_t rows = (size_t)capacity->rows, padding = (size_t)capacity->segments * FV_STAGING_ALIGNMENT;
    const size_t resized =
        rows * (size_t)(info->temporal * info->patch * info->patch * 3 * info->sample_bytes);
    settings->resized_bytes = resized + FV_MAX_TEMPORAL * padding;

    const uint64_t most = settings->host_memory
                              ? FV_MIN(p->most_staging_bytes, (uint64_t)fv_host_memory() / 16)
                              : p->most_staging_bytes;
    if (!o->staging_bytes)
        o->staging_bytes = FV_CLAMP(SOURCE_TO_RESIZED * resized, 32 * MIB, most);
    capacity->input = FV_MAX(o->staging_bytes, resized + resized / 4 + MIB); /* the rest is for tables */
    /* A JPEG is uploaded small, and grows in the scratch: a photo of 12 megapixels takes 23 MB. */
    const size_t for_jpegs =
        settings->jpeg_place == FV_JPEG_ON_HOST ? 0 : FV_MIN(4 * o->staging_bytes, 256 * MIB);
    capacity->scratch = FV_MAX(o->staging_bytes, for_jpegs);
    const size_t tokens = rows / (size_t)info->rows_per_token * (size_t)info->token_cols;
    capacity->output = (tokens + (size_t)capacity->segments * (size_t)info->dim) * sizeof(float) + padding;
}

static void plan_sessions(fv_settings *settings, const profile *p)
{
    enum {
        MAX_SESSIONS = 16,
        SESSION_BYTES = 256 << 20, /* enough for 4K */
        POOL_BATCHES = 4, /* two are decoded ahead, and video fills half of each of those in flight */
    };
    fovea_options *o = &settings->options;
    if (settings->video_place == FV_VIDEO_ON_HOST) {
        o->video_decoder_bytes = 0;
        return;
    }
    if (!o->video_decoder_bytes)
        o->video_decoder_bytes = p->video_decoder_bytes;
    settings->sessions = (int)FV_CLAMP(o->video_decoder_bytes / SESSION_BYTES, 1, MAX_SESSIONS);
    settings->session_bytes = o->video_decoder_bytes / (size_t)settings->sessions;

    const fv_model_info *info = settings->model_info;
    const size_t patch_bytes = (size_t)info->temporal * info->patch * info->patch * 3 * info->sample_bytes;
    settings->largest_block = fv_staging_size((size_t)o->batch_patches * patch_bytes) +
                              (size_t)FV_MAX_TEMPORAL * FV_STAGING_ALIGNMENT;
    settings->frame_pool_bytes = POOL_BATCHES * settings->largest_block;
}

fovea_status fv_fit_settings(fv_settings *settings, const fv_backend *backend, const fv_model *model,
                             fovea_error *err)
{
    const fv_model_info *info = fv_model_describe(model);
    const profile p = profile_for(backend);
    fovea_options *o = &settings->options;
    settings->model = model;
    settings->model_info = info;
    settings->host_memory = backend->host_memory;
    fill_defaults(o, &p, backend->host_memory, info);

    const int side = info->patch * info->merge;
    if (o->max_pixels < (int64_t)side * side)
        return fv_fail(err, FOVEA_BAD_REQUEST, "max_pixels is %" PRId64 ": one token takes %d x %d",
                       o->max_pixels, side, side);

    plan_rows(settings);
    plan_bytes(settings, &p);
    plan_sessions(settings, &p);
    settings->batches = p.batches;
    settings->graph_rows = backend->ops->graph_begin ? FV_MIN(GRAPH_ROWS, settings->capacity.rows) : 0;
    settings->chunk_bytes = FV_MIN(p.chunk_bytes, o->staging_bytes / 4);
    settings->copy_threads = FV_CLAMP(fv_usable_cores() / 4, 1, p.copy_threads);
    return FOVEA_OK;
}
