#include "pipeline/engine/device/batch.h"

#include <stdlib.h>
#include <string.h>

fovea_status fv_batch_open(fv_batch *batch, fv_backend *backend, int max_segments, fovea_error *err)
{
    const size_t count = (size_t)max_segments;
    *batch = (fv_batch){.backend = backend,
                        .segments = calloc(count, sizeof(fv_job_segment *)),
                        .flags = calloc(count, sizeof *batch->flags),
                        .results = calloc(count + 1, sizeof *batch->results)};
    if (!batch->segments || !batch->flags || !batch->results)
        return fv_fail_memory(err);
    if (!(batch->uploaded = backend->ops->event_create(backend, err)) ||
        !(batch->started = backend->ops->event_create(backend, err)) ||
        !(batch->computed = backend->ops->event_create(backend, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_batch_close(fv_batch *batch)
{
    fv_backend *backend = batch->backend;
    if (!backend)
        return;
    backend->ops->free(backend, FV_MEMORY_DEVICE, batch->input);
    backend->ops->free(backend, FV_MEMORY_DEVICE, batch->output);
    backend->ops->event_destroy(batch->uploaded);
    backend->ops->event_destroy(batch->started);
    backend->ops->event_destroy(batch->computed);
    free(batch->segments);
    free(batch->flags);
    free(batch->results);
}

void fv_batch_lay_out_results(fv_batch *batch)
{
    size_t used = 0;
    const size_t flags = (size_t)batch->usage.segments * sizeof *batch->flags;
    memset(batch->flags, 0, flags);
    batch->results[0] = (fv_copy_range){batch->flags, fv_area_append(&used, flags), flags};
    for (int i = 0; i < batch->usage.segments; i++) {
        const size_t bytes = batch->segments[i]->out_bytes;
        batch->results[1 + i] = (fv_copy_range){batch->segments[i]->out, fv_area_append(&used, bytes), bytes};
    }
}

fovea_status fv_batch_wait(const fv_batch *batch, fovea_error *err)
{
    return batch->backend->ops->event_wait(batch->computed, err);
}

double fv_batch_compute_ms(const fv_batch *batch)
{
    return batch->backend->ops->event_elapsed_ms(batch->started, batch->computed);
}
