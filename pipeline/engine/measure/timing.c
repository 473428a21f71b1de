#include "pipeline/engine/measure/timing.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "pipeline/engine/device/usage.h"
#include "pipeline/engine/plan/segments.h"

typedef struct trial {
    fovea_engine *engine;
    uint8_t *noise;
    fv_job_segment picture; /* as planning leaves it */
    int runs;
    double *ms;
} trial;

static fovea_status plan_picture(trial *t, int width, int height, fovea_error *err)
{
    const fv_model_settings *settings = &t->engine->settings;
    const size_t stride = (size_t)width * 3, bytes = stride * (size_t)height;
    const bool pooled = settings->model_info->pooled_by_default;
    t->picture = (fv_job_segment){
        .source = FV_SOURCE_RAW,
        .frames[0].picture = {.width = width, .height = height, .pixel_bytes = bytes},
        .frame_count = 1,
        .form = {.pooled = pooled, .dtype = pooled ? FV_F32 : FV_BF16},
    };
    FV_TRY(fv_plan_segment(settings, &t->picture, fv_default_sizing(settings), err));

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
static fovea_status prepare(trial *t, fv_job_segment *segment, double *ms, fovea_error *err)
{
    fovea_engine *engine = t->engine;
    const fv_segment_decoder decoder = {.budget = engine->device->budget, .fault = &engine->device->fault};
    *segment = t->picture;
    size_t reserved = fv_decode_need(segment);
    if (!fv_budget_reserve(engine->device->budget, reserved))
        return fv_fail(err, FOVEA_BUSY, "the engine is not idle");

    const double began = fv_now_ms();
    const fovea_status status = fv_decode_segment(&decoder, segment, &reserved, err);
    *ms = fv_now_ms() - began;
    fv_budget_release(engine->device->budget, reserved);
    return status;
}

/* Leaves a prepared segment. Where the host resizes, adds that time for `count` pictures to each run. */
static fovea_status time_preparing(trial *t, fv_job_segment *segment, int count, fovea_error *err)
{
    double ms = 0;
    FV_TRY(prepare(t, segment, &ms, err));
    if (fv_device_resizes(segment, segment->frames))
        return FOVEA_OK;
    for (int run = 0; run < t->runs; run++) {
        for (int i = 0; i < count; i++) {
            fv_free_pixels(segment, t->engine->device->budget);
            FV_TRY(prepare(t, segment, &ms, err));
            t->ms[run] += ms;
        }
    }
    return FOVEA_OK;
}

static fovea_status time_batch(trial *t, fv_batch *batch, fovea_error *err)
{
    fv_encoder *encoder = t->engine->device->encoder;
    FV_TRY(fv_encoder_upload(encoder, batch, err));
    for (int run = 0; run < t->runs; run++) {
        fv_encoder_compute(encoder, batch);
        FV_TRY(fv_batch_wait(batch, err));
        t->ms[run] += fv_batch_compute_ms(batch);
    }
    return FOVEA_OK;
}

/* Times one batch of copies of the segment: `wanted` of them, or as many as fit. */
static fovea_status time_copies(trial *t, const fv_job_segment *segment, int wanted, int *count,
                                fovea_error *err)
{
    fovea_engine *engine = t->engine;
    fv_batch *batch = fv_encoder_batch(engine->device->encoder, 0);
    batch->tower = segment->tower;
    batch->usage = (fv_batch_usage){0};
    for (*count = 0; *count < wanted && fv_batch_usage_add(&batch->usage, segment);)
        ++*count;
    assert(*count > 0);

    /* A host back end writes its results here. A GPU's are never downloaded. */
    const size_t out_stride = fv_staging_size(segment->out_bytes);
    uint8_t *out = malloc((size_t)*count * out_stride);
    fv_job_segment *copies = calloc((size_t)*count, sizeof *copies);
    fovea_status status = out && copies ? FOVEA_OK : fv_fail_memory(err);
    for (int i = 0; status == FOVEA_OK && i < *count; i++) {
        copies[i] = *segment;
        copies[i].out = out + (size_t)i * out_stride;
        batch->segments[i] = &copies[i];
    }
    if (status == FOVEA_OK && (status = time_batch(t, batch, err)) != FOVEA_OK)
        fv_scheduler_fail_device(engine->device->scheduler, err);
    free(copies);
    free(out);
    return status;
}

static fovea_status time_pictures(trial *t, int total, fovea_error *err)
{
    fv_job_segment segment;
    fovea_status status = time_preparing(t, &segment, total, err);
    for (int done = 0, count = 0; status == FOVEA_OK && done < total; done += count)
        status = time_copies(t, &segment, total - done, &count, err);
    fv_free_pixels(&segment, t->engine->device->budget);
    return status;
}

fovea_status fv_time_encoder(fovea_engine *engine, int width, int height, int batch, int runs, double *ms,
                             int64_t *patches, fovea_error *err)
{
    fovea_error unread;
    err = err ? err : &unread;
    if (width < 1 || height < 1 || batch < 1 || runs < 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%d runs of %d pictures of %d x %d: each must be at least 1",
                       runs, batch, width, height);
    FV_TRY(fv_scheduler_health(engine->device->scheduler, err));

    trial t = {.engine = engine, .runs = runs, .ms = memset(ms, 0, (size_t)runs * sizeof *ms)};
    FV_TRY(plan_picture(&t, width, height, err));
    *patches = (int64_t)batch * fv_patch_count(&t.picture.geometry);
    fv_scheduler_borrow_encoder(engine->device->scheduler);
    const fovea_status status = time_pictures(&t, batch, err);
    fv_scheduler_return_encoder(engine->device->scheduler);
    free(t.noise);
    return status;
}
