/* The completer collects batches, in order, and finishes what spans several: a clip's parts and its mean. */
#include "pipeline/engine/engine.h"

static const fovea_error not_finite = {
    FOVEA_INTERNAL, "the embedding has a NaN or an infinity; if a 16-bit float overflowed, use bf16 or "
                    "32 bits for the precision and the dtype"};

/* A clip's temporal patches have equally many tokens, so the mean of their means is the clip's. */
static fovea_status pool_clip(const fv_job *job, const fv_entry *entry, fovea_error *err)
{
    const fv_backend_ops *ops = &fv_reference_backend;
    const int dim = job->engine->info.dim;
    int32_t overflowed = 0;
    const fv_output_job write_output = {
        .in = {.data = entry->means, .rows = entry->task_count, .cols = dim, .stride = (size_t)dim},
        .mean = true,
        .normalize = job->form.normalize,
        .dtype = job->form.dtype,
        .encoding = job->form.encoding,
        .out = entry->result->data,
        .not_finite = &overflowed,
    };
    fv_backend *host = ops->open(&(fv_backend_options){.threads = 1}, err);
    if (!host)
        return err->status;
    fv_stream *stream = ops->stream_create(host, err);
    if (stream)
        ops->write_output(stream, &write_output, 1);
    const fovea_status status = stream ? ops->stream_wait(stream, err) : err->status;
    ops->stream_destroy(stream);
    ops->close(host);
    if (status == FOVEA_OK && overflowed)
        return fv_fail(err, not_finite.status, "%s", not_finite.message);
    return status;
}

static void announce(fv_job *job, const fv_entry *entry, int first)
{
    const int count = entry->finished - first;
    const int64_t rows = entry->result->shape[0] / entry->task_count;
    const size_t bytes = entry->tasks->out_bytes;
    const fovea_part part = {
        .item = (size_t)(entry - job->entries),
        .first_patch = first,
        .patches = count,
        .first_row = first * rows,
        .rows = count * rows,
        .offset = (size_t)first * bytes,
        .bytes = (size_t)count * bytes,
    };
    job->part(job->user, &job->shown, &part);
}

/* Without the lock. The task has not ended, so neither has its job. */
static fovea_status advance_clip(const fv_task *task, fovea_error *err)
{
    fv_entry *entry = task->entry;
    const int first = entry->finished;
    while (entry->finished < entry->task_count && entry->tasks[entry->finished].encoded)
        entry->finished++;
    if (entry->finished == first)
        return FOVEA_OK;
    if (entry->means)
        return entry->finished == entry->task_count ? pool_clip(task->job, entry, err) : FOVEA_OK;
    if (task->job->part)
        announce(task->job, entry, first);
    return FOVEA_OK;
}

static void settle_batch(fovea_engine *engine, fv_batch *batch)
{
    for (int i = 0; i < batch->load.segments; i++)
        batch->tasks[i]->encoded = !batch->not_finite[i];
    for (int i = 0; i < batch->load.segments; i++) {
        fv_task *task = batch->tasks[i];
        const fovea_error *error = task->encoded ? NULL : &not_finite;
        fovea_error late;
        if (task->moving && !error) {
            pthread_mutex_unlock(&engine->lock);
            error = advance_clip(task, &late) == FOVEA_OK ? NULL : &late;
            pthread_mutex_lock(&engine->lock);
        }
        fv_task_settle(engine, task, error);
    }
}

static void fail_batch(fovea_engine *engine, fv_batch *batch, const fovea_error *failure)
{
    fv_fail_engine(engine, failure);
    for (int i = 0; i < batch->load.segments; i++) {
        batch->tasks[i]->job->shown.error = engine->failure;
        fv_task_settle(engine, batch->tasks[i], &engine->failure);
    }
}

static void count_batch(fovea_engine *engine, const fv_load *load, double ms)
{
    fovea_stats *totals = &engine->totals;
    const int64_t eighths =
        FV_DIV_UP((int64_t)load->patches * FOVEA_FILL_BUCKETS, engine->settings.capacity.patches);
    totals->batches++;
    totals->segments += (uint64_t)load->segments;
    totals->patches += (uint64_t)load->patches;
    totals->batch_fill[FV_MIN(eighths, FOVEA_FILL_BUCKETS) - 1]++;
    totals->compute_ms += ms;
    if (ms > 0 && (engine->ms_per_row == 0 || ms / load->rows < engine->ms_per_row))
        engine->ms_per_row = ms / load->rows;
}

/* Holds the lock before and after. */
static void complete(fovea_engine *engine)
{
    fv_batch *batch = fv_batch_number(engine, engine->completed);
    fovea_error failure = engine->hung ? engine->failure : batch->error;
    engine->completer_watch = (fv_watch){.waiting = !failure.status && !engine->backend->host_memory};
    pthread_mutex_unlock(&engine->lock);
    double ms = 0;
    if (!failure.status && fv_encoder_download(&engine->encoder, batch, &failure) == FOVEA_OK)
        ms = engine->backend->ops->event_elapsed_ms(batch->started, batch->computed);
    pthread_mutex_lock(&engine->lock);
    engine->completer_watch.waiting = false;

    if (!batch->answered) {
        batch->answered = true;
        if (failure.status) {
            fail_batch(engine, batch, &failure);
        } else {
            count_batch(engine, &batch->load, ms);
            settle_batch(engine, batch);
        }
    }
    engine->completed++;
    pthread_cond_signal(&engine->can_dispatch);
    fv_deliver_jobs(engine);
}

void *fv_completer_main(void *context)
{
    fovea_engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        if (engine->completed < engine->launched)
            complete(engine);
        else
            pthread_cond_wait(&engine->can_complete, &engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
