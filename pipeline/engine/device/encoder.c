#include "pipeline/engine/device/encoder.h"

#include <stdlib.h>

#include "pipeline/engine/device/input.h"
#include "pipeline/engine/device/output.h"

enum { ALLOCATION_ALIGNMENT = 256 };

struct fv_encoder {
    fv_backend *backend;
    const fv_device_settings *settings;
    fv_tower *towers[FV_MAX_TOWERS];
    fv_stream *stream;             /* for computing */
    fv_pinned_transfer *up, *down; /* null on a host back end */
    fv_batch batches[FV_MAX_BATCHES];
    fv_batch_input input; /* of the batch that was last uploaded */
    fv_output_job *output_jobs;
    uint8_t *zeros; /* on the device, to clear a batch's flags from */
    size_t device_bytes;
};

/* ---- Resources ---- */

fv_encoder *fv_encoder_create(fv_backend *backend, const fv_device_settings *settings)
{
    fv_encoder *encoder = malloc(sizeof *encoder);
    if (encoder)
        *encoder = (fv_encoder){.backend = backend, .settings = settings};
    return encoder;
}

static fv_tower_limits tower_limits(const fv_tower_settings *tower)
{
    return (fv_tower_limits){.max_rows = tower->capacity.rows,
                             .max_segments = tower->capacity.segments,
                             .graph_rows = tower->graph_rows,
                             .threads = tower->device->options.threads};
}

fovea_status fv_encoder_load_towers(fv_encoder *encoder, fovea_error *err)
{
    for (int i = 0; i < encoder->settings->tower_count; i++) {
        const fv_tower_settings *tower = encoder->settings->towers[i];
        const fv_tower_limits limits = tower_limits(tower);
        FV_TRY(fv_tower_load(tower->model, encoder->backend, &limits, &encoder->towers[i], err));
    }
    return FOVEA_OK;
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

static size_t flag_bytes(const fv_device_settings *settings)
{
    return fv_staging_size((size_t)settings->batch_segments * sizeof(fv_segment_flags));
}

static fovea_status allocate_batch(fv_encoder *encoder, fv_batch *batch, fovea_error *err)
{
    const fv_device_settings *s = encoder->settings;
    FV_TRY(fv_batch_open(batch, encoder->backend, s->batch_segments, err));
    if (encoder->backend->host_memory)
        return s->logit_bytes ? allocate_device(encoder, &batch->output, s->logit_bytes, err) : FOVEA_OK;
    const size_t output_bytes = FV_ROUND_UP(flag_bytes(s) + s->output_bytes, ALLOCATION_ALIGNMENT);
    FV_TRY(allocate_device(encoder, &batch->output, output_bytes + s->input_bytes, err));
    batch->input = batch->output + output_bytes;
    return FOVEA_OK;
}

static fovea_status allocate_transfers(fv_encoder *encoder, fovea_error *err)
{
    const fv_device_settings *s = encoder->settings;
    FV_TRY(fv_pinned_transfer_open(encoder->backend, s->chunk_bytes, s->copy_threads, &encoder->up, err));
    FV_TRY(fv_pinned_transfer_open(encoder->backend, s->chunk_bytes, s->copy_threads, &encoder->down, err));
    FV_TRY(allocate_device(encoder, &encoder->zeros, flag_bytes(s), err));
    FV_TRY(allocate_device(encoder, &encoder->input.scratch, s->scratch_bytes, err));
    return allocate_device(encoder, &encoder->input.resized, s->resized_bytes, err);
}

fovea_status fv_encoder_allocate(fv_encoder *encoder, fovea_error *err)
{
    const fv_device_settings *s = encoder->settings;
    FV_TRY(fv_batch_input_allocate(&encoder->input, s, err));
    if (!(encoder->output_jobs = calloc((size_t)s->batch_segments, sizeof *encoder->output_jobs)))
        return fv_fail_memory(err);
    if (!(encoder->stream = encoder->backend->ops->stream_create(encoder->backend, err)))
        return err->status;
    for (int i = 0; i < s->batches; i++)
        FV_TRY(allocate_batch(encoder, &encoder->batches[i], err));
    return encoder->backend->host_memory ? FOVEA_OK : allocate_transfers(encoder, err);
}

fovea_status fv_encoder_record_graphs(fv_encoder *encoder, fovea_error *err)
{
    for (int i = 0; i < encoder->settings->tower_count; i++)
        FV_TRY(fv_tower_record(encoder->towers[i], encoder->stream, err));
    return FOVEA_OK;
}

void fv_encoder_destroy(fv_encoder *encoder)
{
    if (!encoder)
        return;
    fv_backend *backend = encoder->backend;
    fovea_error ignored;
    if (encoder->stream)
        backend->ops->stream_wait(encoder->stream, &ignored);
    fv_pinned_transfer_close(encoder->up);
    fv_pinned_transfer_close(encoder->down);
    for (int i = encoder->settings->tower_count - 1; i >= 0; i--)
        fv_tower_destroy(encoder->towers[i]);
    for (int i = 0; i < FV_MAX_BATCHES; i++)
        fv_batch_close(&encoder->batches[i]);
    backend->ops->free(backend, FV_MEMORY_DEVICE, encoder->input.scratch);
    backend->ops->free(backend, FV_MEMORY_DEVICE, encoder->input.resized);
    backend->ops->free(backend, FV_MEMORY_DEVICE, encoder->zeros);
    backend->ops->stream_destroy(encoder->stream);
    fv_batch_input_free(&encoder->input);
    free(encoder->output_jobs);
    free(encoder);
}

fovea_memory_plan fv_encoder_memory(const fv_encoder *encoder)
{
    const fv_backend *backend = encoder->backend;
    size_t weights, activations;
    backend->ops->memory_used(backend, &weights, &activations);
    for (int i = 0; i < encoder->settings->tower_count; i++) {
        const fv_tower_settings *tower = encoder->settings->towers[i];
        const fv_tower_limits limits = tower_limits(tower);
        activations += fv_tower_arena_bytes(tower->model, backend->activations, &limits);
    }
    return (fovea_memory_plan){
        .weights = weights,
        .activations = activations,
        .transfers = encoder->device_bytes,
        .pinned = fv_pinned_transfer_bytes(encoder->up) + fv_pinned_transfer_bytes(encoder->down),
    };
}

fv_tower *fv_encoder_tower(fv_encoder *encoder, const fv_tower_settings *tower)
{
    return encoder->towers[tower->index];
}

fv_batch *fv_encoder_batch(fv_encoder *encoder, uint64_t number)
{
    return &encoder->batches[number % (uint64_t)encoder->settings->batches];
}

/* ---- A batch's three steps ---- */

fovea_status fv_encoder_upload(fv_encoder *encoder, fv_batch *batch, fovea_error *err)
{
    fv_batch_input *input = &encoder->input;
    batch->input_version++;
    fv_batch_input_lay_out(input, batch, fv_encoder_tower(encoder, batch->tower));
    fv_batch_lay_out_results(batch);
    if (encoder->backend->host_memory)
        return FOVEA_OK;

    const fv_backend_ops *ops = encoder->backend->ops;
    fv_stream *stream = fv_pinned_transfer_stream(encoder->up);
    ops->copy(stream, batch->output, encoder->zeros, batch->results[0].bytes);
    FV_TRY(fv_pinned_transfer_upload(encoder->up, batch->input, input->uploads, input->upload_count, err));
    for (const fv_device_copy *copy = input->copies; copy < input->copies + input->copy_count; copy++)
        ops->copy(stream, copy->to, copy->from, copy->bytes);
    batch->uploaded_bytes = input->uploaded_bytes;
    batch->input_version +=
        batch->usage.output > encoder->settings->output_bytes; /* the results will run on into it */
    ops->event_record(stream, batch->uploaded);
    ops->stream_follow(encoder->stream, batch->uploaded);
    return FOVEA_OK;
}

void fv_encoder_compute(fv_encoder *encoder, fv_batch *batch)
{
    const fv_backend_ops *ops = encoder->backend->ops;
    const fv_batch_input *input = &encoder->input;
    fv_tower *tower = fv_encoder_tower(encoder, batch->tower);
    ops->event_record(encoder->stream, batch->started);
    if (input->jpeg_count)
        ops->jpeg(encoder->stream, input->jpegs, input->jpeg_count);
    if (input->resize_count)
        ops->resize(encoder->stream, input->resizes, input->resize_count);
    fv_encode_and_write(&(fv_batch_output){batch, tower, encoder->stream, input->tower_segments,
                                           encoder->output_jobs, encoder->settings->batch_segments});
    ops->event_record(encoder->stream, batch->computed);
}

fovea_status fv_encoder_download(fv_encoder *encoder, fv_batch *batch, bool poll, fovea_error *err)
{
    if (encoder->backend->host_memory) {
        FV_TRY(fv_batch_wait(batch, err));
        fv_batch_copy_results(batch);
        return FOVEA_OK;
    }
    encoder->backend->ops->stream_follow(fv_pinned_transfer_stream(encoder->down), batch->computed);
    return fv_pinned_transfer_download(encoder->down, batch->output, batch->results, batch->result_count,
                                       poll, err);
}

void fv_encoder_disable_downloads(fv_encoder *encoder)
{
    if (encoder->down)
        fv_pinned_transfer_disable(encoder->down);
}
