/* The encoder's resources, all of which exist before the first request. */
#include "pipeline/engine/device/encoder.h"

#include <stdlib.h>

static fv_tower_limits tower_limits(const fv_settings *settings)
{
    return (fv_tower_limits){.max_rows = settings->capacity.rows,
                             .max_segments = settings->capacity.segments,
                             .graph_rows = settings->graph_rows,
                             .threads = settings->options.threads};
}

fovea_status fv_encoder_load_tower(fv_encoder *encoder, fovea_error *err)
{
    const fv_tower_limits limits = tower_limits(encoder->settings);
    return fv_tower_load(encoder->model, encoder->backend, &limits, &encoder->tower, err);
}

static fovea_status allocate_device(fv_encoder *encoder, uint8_t **memory, size_t bytes, fovea_error *err)
{
    *memory = encoder->backend->ops->alloc(encoder->backend, FV_MEMORY_DEVICE, bytes, err);
    if (!*memory)
        return fv_fail(err, err->status, "%s; a lower max_pixels, batch_patches or staging_bytes needs less",
                       err->message);
    encoder->device_bytes += bytes;
    return FOVEA_OK;
}

static size_t flag_bytes(const fv_load *capacity)
{
    return fv_staging_size((size_t)capacity->segments * sizeof(int32_t));
}

static fovea_status allocate_batch(fv_encoder *encoder, fv_batch *batch, fovea_error *err)
{
    fv_backend *backend = encoder->backend;
    const fv_load *capacity = &encoder->settings->capacity;
    const size_t segments = (size_t)capacity->segments;
    batch->tasks = calloc(segments, sizeof(fv_task *));
    batch->not_finite = calloc(segments, sizeof *batch->not_finite);
    batch->results = calloc(segments + 1, sizeof *batch->results);
    if (!batch->tasks || !batch->not_finite || !batch->results)
        return fv_fail_memory(err);
    if (!(batch->uploaded = backend->ops->event_create(backend, err)) ||
        !(batch->started = backend->ops->event_create(backend, err)) ||
        !(batch->computed = backend->ops->event_create(backend, err)))
        return err->status;
    if (backend->host_memory)
        return FOVEA_OK;
    FV_TRY(allocate_device(encoder, &batch->input, capacity->input, err));
    return allocate_device(encoder, &batch->output, flag_bytes(capacity) + capacity->output, err);
}

static fovea_status allocate_transfers(fv_encoder *encoder, fovea_error *err)
{
    const fv_settings *s = encoder->settings;
    FV_TRY(fv_conveyor_open(&encoder->up, encoder->backend, s->chunk_bytes, s->copy_threads, err));
    FV_TRY(fv_conveyor_open(&encoder->down, encoder->backend, s->chunk_bytes, s->copy_threads, err));
    FV_TRY(allocate_device(encoder, &encoder->zeros, flag_bytes(&s->capacity), err));
    FV_TRY(allocate_device(encoder, &encoder->scratch, s->capacity.scratch, err));
    return allocate_device(encoder, &encoder->resized, s->resized_bytes, err);
}

fovea_status fv_encoder_allocate(fv_encoder *encoder, fovea_error *err)
{
    const fv_load *capacity = &encoder->settings->capacity;
    const size_t segments = (size_t)capacity->segments;
    /* Address space for the worst case; tables are small, so little of it is ever touched. */
    encoder->tables = aligned_alloc(FV_STAGING_ALIGNMENT, fv_staging_size(capacity->input));
    encoder->parcels = calloc(FV_MAX_TEMPORAL * segments + 1, sizeof *encoder->parcels);
    encoder->segments = calloc(segments, sizeof *encoder->segments);
    encoder->resizes = calloc(FV_MAX_TEMPORAL * segments, sizeof *encoder->resizes);
    encoder->output_jobs = calloc(segments, sizeof *encoder->output_jobs);
    if (!encoder->tables || !encoder->parcels || !encoder->segments || !encoder->resizes ||
        !encoder->output_jobs)
        return fv_fail_memory(err);

    if (!(encoder->stream = encoder->backend->ops->stream_create(encoder->backend, err)))
        return err->status;
    for (int i = 0; i < encoder->settings->batches; i++)
        FV_TRY(allocate_batch(encoder, &encoder->batches[i], err));
    return encoder->backend->host_memory ? FOVEA_OK : allocate_transfers(encoder, err);
}

static void free_batch(fv_backend *backend, fv_batch *batch)
{
    backend->ops->free(backend, FV_MEMORY_DEVICE, batch->input);
    backend->ops->free(backend, FV_MEMORY_DEVICE, batch->output);
    backend->ops->event_destroy(batch->uploaded);
    backend->ops->event_destroy(batch->started);
    backend->ops->event_destroy(batch->computed);
    free(batch->tasks);
    free(batch->not_finite);
    free(batch->results);
}

void fv_encoder_close(fv_encoder *encoder)
{
    fv_backend *backend = encoder->backend;
    if (!backend)
        return;
    fovea_error ignored;
    if (encoder->stream)
        backend->ops->stream_wait(encoder->stream, &ignored);
    fv_conveyor_close(&encoder->up);
    fv_conveyor_close(&encoder->down);
    fv_tower_destroy(encoder->tower);
    for (int i = 0; i < FV_MAX_BATCHES; i++)
        free_batch(backend, &encoder->batches[i]);
    backend->ops->free(backend, FV_MEMORY_DEVICE, encoder->scratch);
    backend->ops->free(backend, FV_MEMORY_DEVICE, encoder->resized);
    backend->ops->free(backend, FV_MEMORY_DEVICE, encoder->zeros);
    backend->ops->stream_destroy(encoder->stream);
    free(encoder->tables);
    free(encoder->parcels);
    free(encoder->segments);
    free(encoder->resizes);
    free(encoder->output_jobs);
}

fovea_memory_plan fv_encoder_memory(const fv_encoder *encoder)
{
    const fv_backend *backend = encoder->backend;
    const fv_tower_limits limits = tower_limits(encoder->settings);
    size_t weights, scratch;
    backend->ops->memory_used(backend, &weights, &scratch);
    return (fovea_memory_plan){
        .weights = weights,
        .activations = fv_tower_arena_bytes(encoder->model, backend->activations, &limits) + scratch,
        .transfers = encoder->device_bytes,
        .pinned = FV_CONVEYOR_CHUNKS * (encoder->up.chunk_bytes + encoder->down.chunk_bytes),
    };
}
