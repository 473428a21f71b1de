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
    int short_divisor; /* a batch of batch_patches over this still keeps the device well used */
    uint64_t most_staging_bytes, chunk_bytes, video_decoder_bytes;
} profile;

static profile profile_for(const fv_backend *backend)
{
    static const profile cpu = {1 << 20, 2048, 2, 1, 8, 32 * MIB, 0, 0};
    static const profile small_gpu = {1 << 20, 4096, 2, 1, 4, 32 * MIB, 2 * MIB, 256 * MIB};
    static const profile big_gpu = {1 << 24, 16384, 3, 4, 4, 256 * MIB, 8 * MIB, 2 * GIB};
    if (backend->host_memory)
        return cpu;
    return backend->integrated || backend->total_memory < 20 * GIB ? small_gpu : big_gpu;
}

/* ---- The device ---- */

/* A quarter of the memory, but no less than the largest photos need, as long as that leaves half of what
 * the weights do not take. */
static uint64_t default_decode_bytes(bool host, int64_t parameters)
{
    const uint64_t memory = (uint64_t)fv_host_memory();
    const uint64_t weights = host ? (uint64_t)parameters * sizeof(float) : 0;
    const uint64_t most = (memory - FV_MIN(weights, memory / 8 * 7)) / 2;
    return FV_MIN(FV_CLAMP(memory / 4, 1 * GIB, 4 * GIB), most);
}

static void plan_sessions(fv_device_settings *device, const profile *p)
{
    enum { MAX_SESSIONS = 16, SESSION_BYTES = 256 << 20 /* enough for 4K */ };
    fovea_options *o = &device->options;
    if (device->video_place == FV_VIDEO_ON_HOST) {
        o->video_decoder_bytes = 0;
        return;
    }
    if (!o->video_decoder_bytes)
        o->video_decoder_bytes = p->video_decoder_bytes;
    device->sessions = (int)FV_CLAMP(o->video_decoder_bytes / SESSION_BYTES, 1, MAX_SESSIONS);
    device->session_bytes = o->video_decoder_bytes / (size_t)device->sessions;
}

void fv_fit_device(fv_device_settings *device, const fv_backend *backend, int64_t parameters)
{
    const profile p = profile_for(backend);
    const int cores = fv_usable_cores();
    fovea_options *o = &device->options;
    device->host_memory = backend->host_memory;
    device->batches = p.batches;
    device->copy_threads = FV_CLAMP(cores / 4, 1, p.copy_threads);
    if (!o->threads)
        o->threads = cores;
    if (!o->decode_threads)
        o->decode_threads = backend->host_memory ? FV_MAX(cores / 2, 2) : cores;
    if (!o->decode_bytes)
        o->decode_bytes = default_decode_bytes(backend->host_memory, parameters);
    if (!o->watchdog_ms)
        o->watchdog_ms = DEFAULT_WATCHDOG_MS * (o->measure_layers ? 200 : 1); /* a pass for each layer */
    plan_sessions(device, &p);
}

/* ---- A model ---- */

/* How many of the model's patches cost as much as one of 16 x 16. Swin's are 4 x 4 and merge early. */
static int patch_weight(const fv_model_info *model)
{
    return model->patch < 8 ? 256 / (model->patch * model->patch) : 1;
}

static void fill_defaults(fovea_options *o, const profile *p, const fv_model_info *model)
{
    if (!o->batch_patches)
        o->batch_patches = p->batch_patches * patch_weight(model);
    if (model->fixed_size)
        o->max_pixels = model->max_pixels;
    if (!o->max_pixels)
        o->max_pixels = FV_MIN(model->max_pixels, p->max_pixels);
    if (!o->max_source_pixels)
        o->max_source_pixels = DEFAULT_SOURCE_PIXELS;
    if (!o->max_video_seconds)
        o->max_video_seconds = FV_DEFAULT_VIDEO_SECONDS;
    if (!o->max_video_frames)
        o->max_video_frames = FV_DEFAULT_VIDEO_FRAMES;
    if (!o->max_video_pixels)
        o->max_video_pixels = FV_DEFAULT_VIDEO_PIXELS;
    if (!o->max_sampled_frames)
        o->max_sampled_frames = FV_MAX(model->clip.max_frames, DEFAULT_SAMPLED_FRAMES);
}

fv_sizing fv_default_sizing(const fv_model_settings *settings)
{
    const fv_model_info *info = settings->model_info;
    const int64_t max_pixels = FV_MIN(info->max_pixels, settings->options.max_pixels);
    return (fv_sizing){.min_pixels = FV_MIN(info->min_pixels, max_pixels), .max_pixels = max_pixels};
}

/* Makes room for a picture of this size to run alone, if the model takes it. */
static void allow_for(fv_batch_usage *capacity, const fv_model_settings *settings, int width, int height)
{
    fv_sizing sizing = fv_default_sizing(settings);
    sizing.width = width;
    sizing.height = height;
    fv_geometry geometry;
    fovea_error refusal;
    if (fv_model_geometry(settings->model, &sizing, &geometry, &refusal) == FOVEA_OK)
        capacity->rows = FV_MAX(capacity->rows, geometry.rows);
}

static void plan_rows(fv_model_settings *settings)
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
    settings->vision_tower.capacity = capacity;
}

static void plan_bytes(fv_model_settings *settings, const profile *p)
{
    fovea_options *o = &settings->options;
    const fv_model_info *info = settings->model_info;
    fv_tower_settings *tower = &settings->vision_tower;
    fv_batch_usage *capacity = &tower->capacity;
    const size_t rows = (size_t)capacity->rows, padding = (size_t)capacity->segments * FV_STAGING_ALIGNMENT;
    const size_t resized =
        rows * (size_t)(info->temporal * info->patch * info->patch * 3 * info->sample_bytes);
    tower->resized_bytes = resized + FV_MAX_TEMPORAL * padding;

    const uint64_t most = settings->device->host_memory
                              ? FV_MIN(p->most_staging_bytes, (uint64_t)fv_host_memory() / 16)
                              : p->most_staging_bytes;
    if (!o->staging_bytes)
        o->staging_bytes = FV_CLAMP(SOURCE_TO_RESIZED * resized, 32 * MIB, most);
    tower->staging_bytes = o->staging_bytes;
    capacity->input = FV_MAX(o->staging_bytes, resized + resized / 4 + MIB); /* the rest is for tables */
    /* A JPEG is uploaded small, and grows in the scratch: a photo of 12 megapixels takes 23 MB. */
    const size_t for_jpegs =
        settings->device->jpeg_place == FV_JPEG_ON_HOST ? 0 : FV_MIN(4 * o->staging_bytes, 256 * MIB);
    capacity->scratch = FV_MAX(o->staging_bytes, for_jpegs);
    const size_t tokens = rows / (size_t)info->rows_per_token * (size_t)info->token_cols;
    capacity->output = (tokens + (size_t)capacity->segments * (size_t)info->dim) * sizeof(float) + padding;
}

static size_t text_input_bytes(const fv_model *tower, int rows)
{
    const fv_geometry geometry = {.grid_width = rows, .grid_height = 1, .rows = rows, .tokens = rows};
    return fv_staging_size(fv_tower_staging_size(tower, &geometry));
}

static void plan_text(fv_model_settings *settings)
{
    const fv_model *model = fv_text_model(settings->text);
    const int longest = fv_text_describe(settings->text)->max_tokens;
    const int shortest = fv_text_geometry(settings->text, &(fv_tokens){.count = 1}).rows; /* once padded */
    const int patches = settings->options.batch_patches, rows = FV_MAX(patches, longest);
    const int segments = FV_CLAMP(patches / shortest, 1, MAX_SEGMENTS);
    const fv_batch_usage capacity = {
        .segments = segments,
        .patches = patches,
        .rows = rows,
        .input = text_input_bytes(model, rows) + (size_t)segments * text_input_bytes(model, 1),
        .output = (size_t)segments * fv_staging_size((size_t)settings->model_info->dim * sizeof(float)),
    };
    settings->text_tower = (fv_tower_settings){.model = model, .is_text = true, .capacity = capacity};
}

static void add_tower(fv_device_settings *device, fv_tower_settings *tower, const fv_backend *backend)
{
    const fv_batch_usage *capacity = &tower->capacity;
    tower->device = device;
    tower->model_index = device->model_count;
    tower->index = device->tower_count++;
    tower->short_patches = capacity->patches / profile_for(backend).short_divisor;
    tower->graph_rows = backend->ops->graph_begin ? FV_MIN(GRAPH_ROWS, capacity->rows) : 0;

    device->towers[tower->index] = tower;
    device->batch_segments = FV_MAX(device->batch_segments, capacity->segments);
    device->input_bytes = FV_MAX(device->input_bytes, capacity->input);
    device->scratch_bytes = FV_MAX(device->scratch_bytes, capacity->scratch);
    device->output_bytes = FV_MAX(device->output_bytes, capacity->output);
    device->resized_bytes = FV_MAX(device->resized_bytes, tower->resized_bytes);
    const size_t logits =
        fv_staging_size((size_t)fv_model_describe(tower->model)->label_count * sizeof(float));
    device->logit_bytes = FV_MAX(device->logit_bytes, (size_t)capacity->segments * logits);
}

static void widen_frame_pool(fv_device_settings *device, const fv_model_settings *settings)
{
    enum { POOL_BATCHES = 4 }; /* two are decoded ahead, and video fills half of each of those in flight */
    const fv_model_info *info = settings->model_info;
    const size_t patch_bytes = (size_t)info->temporal * info->patch * info->patch * 3 * info->sample_bytes;
    const size_t block = fv_staging_size((size_t)settings->options.batch_patches * patch_bytes) +
                         (size_t)FV_MAX_TEMPORAL * FV_STAGING_ALIGNMENT;
    device->largest_block = FV_MAX(device->largest_block, block);
    device->frame_pool_bytes = POOL_BATCHES * device->largest_block;
}

fovea_status fv_fit_model(fv_model_settings *settings, fv_device_settings *device, const fv_backend *backend,
                          fovea_error *err)
{
    const fv_model_info *info = settings->model_info = fv_model_describe(settings->model);
    const profile p = profile_for(backend);
    fovea_options *o = &settings->options;
    *o = device->options;
    settings->device = device;
    fill_defaults(o, &p, info);

    const int side = info->patch * info->merge;
    if (o->max_pixels < (int64_t)side * side)
        return fv_fail(err, FOVEA_BAD_REQUEST, "max_pixels is %" PRId64 ": one token takes %d x %d",
                       o->max_pixels, side, side);

    settings->vision_tower.model = settings->model;
    plan_rows(settings);
    plan_bytes(settings, &p);
    add_tower(device, &settings->vision_tower, backend);
    if (settings->text) {
        plan_text(settings);
        add_tower(device, &settings->text_tower, backend);
    }
    if (device->sessions)
        widen_frame_pool(device, settings);
    device->chunk_bytes = FV_MAX(device->chunk_bytes, FV_MIN(p.chunk_bytes, o->staging_bytes / 4));
    settings->index = device->model_count++;
    return FOVEA_OK;
}
