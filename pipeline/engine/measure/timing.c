/* Measuring an idle engine. Its speed is that of the serving path's own batches, on synthetic pictures,
 * without the transfers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "pipeline/engine/engine.h"

typedef struct trial {
    fovea_engine *engine;
    uint8_t *noise;
    fv_task picture; /* as planning leaves it */
    int runs;
    double *ms;
} trial;

static fovea_status plan_picture(trial *t, int width, int height, fovea_error *err)
{
    const fovea_engine *engine = t->engine;
    const size_t stride = (size_t)width * 3, bytes = stride * (size_t)height;
    const bool pooled = engine->info.pooled_by_default;
    t->picture = (fv_task){
        .source = FV_SOURCE_RAW,
        .frames[0].picture = {.width = width, .height = height, .pixel_bytes = bytes},
        .frame_count = 1,
        .form = {.pooled = pooled, .dtype = pooled ? FV_F32 : FV_BF16},
    };
    FV_TRY(fv_task_plan(engine, &t->picture, fv_default_sizing(&engine->settings, engine->model), err));

    /* Noise, since a device draws less power on flat pictures and then runs faster. */
    if (!(t->noise = malloc(bytes)))
        return fv_fail_memory(err);
    uint32_t state = 1;
    for (size_t i = 0; i < bytes; i++) {
        state = state * 1664525 + 1013904223;
        t->noise[i] = (uint8_t)(state >> 24);
    }
    fv_frame *frame = t->picture.frames;
    frame->payload = (fovea_payload){t->noise, bytes};
    frame->resize.source =
        (fv_pixels){.plane = {t->noise}, .stride = {stride}, .width = width, .height = height};
    return FOVEA_OK;
}

/* Does what a decode worker does with raw pixels, and tells how long that took. */
static fovea_status prepare(trial *t, fv_task *task, double *ms, fovea_error *err)
{
    fv_budget *budget = &t->engine->budget;
    *task = t->picture;
    size_t reserved = fv_decode_need(t->engine, task);
    if (!fv_budget_reserve(budget, reserved))
        return fv_fail(err, FOVEA_BUSY, "the engine is not idle");

    const double began = fv_now_ms();
    const fovea_status status = fv_task_decode(&(fv_worker){.engine = t->engine}, task, &reserved, err);
    *ms = fv_now_ms() - began;
    fv_budget_release(budget, reserved);
    return status;
}

/* Leaves a prepared task. Where the host resizes, adds that time for `count` pictures to each run. */
static fovea_status time_preparing(trial *t, fv_task *task, int count, fovea_error *err)
{
    double ms = 0;
    FV_TRY(prepare(t, task, &ms, err));
    if (fv_encoder_resizes(&t->engine->encoder, task->frames, &task->geometry))
        return FOVEA_OK;
    for (int run = 0; run < t->runs; run++) {
        for (int i = 0; i < count; i++) {
            fv_task_free_pixels(t->engine, task);
            FV_TRY(prepare(t, task, &ms, err));
            t->ms[run] += ms;
        }
    }
    return FOVEA_OK;
}

static fovea_status time_batch(trial *t, fv_batch *batch, fovea_error *err)
{
    fv_encoder *encoder = &t->engine->encoder;
    const fv_backend_ops *ops = encoder->backend->ops;
    FV_TRY(fv_encoder_upload(encoder, batch, err));
    for (int run = 0; run < t->runs; run++) {
        fv_encoder_compute(encoder, batch);
        FV_TRY(ops->event_wait(batch->computed, err));
        t->ms[run] += ops->event_elapsed_ms(batch->started, batch->computed);
    }
    return FOVEA_OK;
}

/* Times one batch of copies of the task: `wanted` of them, or as many as fit. */
static fovea_status time_copies(trial *t, const fv_task *task, int wanted, int *count, fovea_error *err)
{
    fovea_engine *engine = t->engine;
    fv_batch *batch = &engine->encoder.batches[0];
    batch->load = (fv_load){0};
    for (*count = 0; *count < wanted && fv_encoder_fit(&engine->encoder, &batch->load, task);)
        ++*count;
    assert(*count > 0);

    /* Only a host back end writes here. */
    const size_t out_stride = fv_staging_size(task->out_bytes);
    uint8_t *out = malloc((size_t)*count * out_stride);
    fv_task *copies = calloc((size_t)*count, sizeof *copies);
    fovea_status status = out && copies ? FOVEA_OK : fv_fail_memory(err);
    for (int i = 0; status == FOVEA_OK && i < *count; i++) {
        copies[i] = *task;
        copies[i].out = out + (size_t)i * out_stride;
        batch->tasks[i] = &copies[i];
    }
    if (status == FOVEA_OK && (status = time_batch(t, batch, err)) != FOVEA_OK) {
        pthread_mutex_lock(&engine->lock);
        fv_fail_engine(engine, err);
        pthread_mutex_unlock(&engine->lock);
    }
    free(copies);
    free(out);
    return status;
}

static fovea_status time_pictures(trial *t, int total, fovea_error *err)
{
    fv_task task;
    fovea_status status = time_preparing(t, &task, total, err);
    for (int done = 0, count = 0; status == FOVEA_OK && done < total; done += count)
        status = time_copies(t, &task, total - done, &count, err);
    fv_task_free_pixels(t->engine, &task);
    return status;
}

/* Waits for the engine to fall idle, and keeps the dispatcher away from the encoder. */
static void borrow_encoder(fovea_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    while (engine->jobs || engine->encoder_taken)
        pthread_cond_wait(&engine->quiet, &engine->lock);
    engine->encoder_taken = true;
    pthread_mutex_unlock(&engine->lock);
}

static void return_encoder(fovea_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    engine->encoder_taken = false;
    pthread_cond_broadcast(&engine->quiet);
    pthread_cond_signal(&engine->can_dispatch);
    pthread_cond_signal(&engine->can_decode);
    fv_deliver_jobs(engine);
    pthread_mutex_unlock(&engine->lock);
}

fovea_status fovea_time_encoder(fovea_engine *engine, int width, int height, int batch, int runs, double *ms,
                                int64_t *patches, fovea_error *err)
{
    fovea_error unread;
    err = err ? err : &unread;
    if (width < 1 || height < 1 || batch < 1 || runs < 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%d runs of %d pictures of %d x %d: each must be at least 1",
                       runs, batch, width, height);
    FV_TRY(fovea_health(engine, err));

    trial t = {.engine = engine, .runs = runs, .ms = memset(ms, 0, (size_t)runs * sizeof *ms)};
    FV_TRY(plan_picture(&t, width, height, err));
    *patches = (int64_t)batch * fv_patch_count(&t.picture.geometry);
    borrow_encoder(engine);
    const fovea_status status = time_pictures(&t, batch, err);
    return_encoder(engine);
    free(t.noise);
    return status;
}

int fovea_layer_losses(fovea_engine *engine, fovea_layer_loss *losses, int room)
{
    fv_layer_loss *found = calloc((size_t)FV_MAX(room, 1), sizeof *found);
    if (!found)
        return -1;
    borrow_encoder(engine);
    const int count = fv_tower_losses(engine->encoder.tower, found, room);
    return_encoder(engine);
    for (int i = 0; i < FV_MIN(count, room); i++) {
        snprintf(losses[i].name, sizeof losses[i].name, "%s", found[i].name);
        losses[i].error = found[i].error;
    }
    free(found);
    return count;
}

void fv_start_losses(fovea_engine *engine)
{
    borrow_encoder(engine);
    fv_tower_start_losses(engine->encoder.tower);
    return_encoder(engine);
}
