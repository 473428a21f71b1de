/* From a request to a job: everything that can be known, or refused, before a pixel is decoded. */
#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "pipeline/engine/engine.h"

void fv_fingerprint(const fovea_engine *engine, const fv_bounds *bounds,
                    char fingerprint[FOVEA_FINGERPRINT_SIZE])
{
    /* Users keep fingerprints beside their indexes, so this text must stay as it is. */
    const fv_sizing *picture = &bounds->picture, *clip = &bounds->clip;
    const fv_model_info *model = fv_model_describe(engine->model);
    const fv_clip_info *video = &model->clip;
    /* Fewer frames make another vector only where frames are encoded together. */
    const int max_frames = model->temporal > 1
                               ? FV_MIN(video->max_frames, engine->settings.options.max_sampled_frames)
                               : video->max_frames;
    char text[256];
    const int length = snprintf(text, sizeof text,
                                "pixels=%" PRId64 "-%" PRId64 " frame=%" PRId64 "-%" PRId64 " clip=%" PRId64
                                "-%" PRId64 " fps=%g frames=%d-%d%s",
                                picture->min_pixels, picture->max_pixels, clip->min_pixels, clip->max_pixels,
                                video->min_total_pixels, clip->total_pixels, video->fps, video->min_frames,
                                max_frames, picture->stretch ? " stretch" : "");
    uint8_t hash[FOVEA_FINGERPRINT_SIZE / 2];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)text, (size_t)length, engine->digest,
                       sizeof engine->digest);
    sodium_bin2hex(fingerprint, FOVEA_FINGERPRINT_SIZE, hash, sizeof hash);
}

static fovea_status check_bound(const fv_model_info *model, const char *name, int64_t value, int64_t limit,
                                fovea_error *err)
{
    if (value < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s is %" PRId64 ": it must be positive", name, value);
    if (value && model->fixed_size)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s does not apply: a %s model takes pictures at one size",
                       name, model->family);
    if (value > limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "%s is %" PRId64 ": the limit is %" PRId64, name, value, limit);
    return FOVEA_OK;
}

/* A bound that the request sets moves the other one's default out of its way. */
static fv_sizing overridden(fv_sizing sizing, const fovea_request *request)
{
    const int64_t low = request->min_pixels, high = request->max_pixels;
    sizing.max_pixels = high ? high : FV_MAX(sizing.max_pixels, low);
    sizing.min_pixels = low ? low : FV_MIN(sizing.min_pixels, sizing.max_pixels);
    return sizing;
}

/* Where it does not, stretching changes nothing, and so leaves the fingerprint alone. */
static bool crops(const fovea_engine *engine)
{
    fv_sizing wide = fv_default_sizing(&engine->settings, engine->model);
    wide.width = 2000;
    wide.height = 1000;
    fv_geometry usual, stretched;
    if (fv_model_geometry(engine->model, &wide, &usual, NULL) != FOVEA_OK)
        return true;
    wide.stretch = true;
    return fv_model_geometry(engine->model, &wide, &stretched, NULL) != FOVEA_OK ||
           usual.x.resized != stretched.x.resized || usual.y.resized != stretched.y.resized;
}

fovea_status fv_resolve_bounds(const fovea_engine *engine, const fovea_request *request, fv_bounds *bounds,
                               fovea_error *err)
{
    const fovea_options *o = &engine->settings.options;
    const fv_model_info *model = fv_model_describe(engine->model);
    const int64_t total_limit = FV_MAX(o->max_pixels * o->max_sampled_frames, model->clip.total_pixels);
    FV_TRY(check_bound(model, "min_pixels", request->min_pixels, o->max_pixels, err));
    FV_TRY(check_bound(model, "max_pixels", request->max_pixels, o->max_pixels, err));
    FV_TRY(check_bound(model, "total_pixels", request->total_pixels, total_limit, err));
    if (request->max_pixels && request->min_pixels > request->max_pixels)
        return fv_fail(err, FOVEA_BAD_REQUEST, "min_pixels is %" PRId64 ", above max_pixels at %" PRId64,
                       request->min_pixels, request->max_pixels);

    const fv_sizing clip = {
        .min_pixels = model->clip.min_pixels,
        .max_pixels = FV_MIN(model->clip.max_pixels, o->max_pixels),
        .total_pixels = request->total_pixels ? request->total_pixels : model->clip.total_pixels,
    };
    bounds->picture = overridden(fv_default_sizing(&engine->settings, engine->model), request);
    bounds->clip = overridden(clip, request);
    bounds->picture.stretch = bounds->clip.stretch = request->fit == FOVEA_FIT_STRETCH && crops(engine);
    return FOVEA_OK;
}

static fovea_status check_request(const fovea_request *request, fovea_error *err)
{
    if (!request->items || !request->item_count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the request has no items");
    if ((unsigned)request->output > FOVEA_OUTPUT_POOLED)
        return fv_fail(err, FOVEA_BAD_REQUEST, "output is %d: expected a fovea_output", (int)request->output);
    if ((unsigned)request->dtype > FOVEA_BINARY)
        return fv_fail(err, FOVEA_BAD_REQUEST, "dtype is %d: expected a fovea_dtype", (int)request->dtype);
    if ((unsigned)request->fit > FOVEA_FIT_STRETCH)
        return fv_fail(err, FOVEA_BAD_REQUEST, "fit is %d: expected a fovea_fit", (int)request->fit);
    if (!(request->deadline_ms >= 0))
        return fv_fail(err, FOVEA_BAD_REQUEST, "deadline_ms is %g: it must be positive",
                       request->deadline_ms);
    return FOVEA_OK;
}

static fovea_status resolve_form(const fovea_info *info, const fovea_request *request, fv_output_form *form,
                                 fovea_error *err)
{
    static const fv_output_form forms[] = {
        [FOVEA_F32] = {.dtype = FV_F32},
        [FOVEA_F16] = {.dtype = FV_F16},
        [FOVEA_BF16] = {.dtype = FV_BF16},
        [FOVEA_INT8] = {.encoding = FV_ENCODE_INT8},
        [FOVEA_FP8] = {.encoding = FV_ENCODE_E4M3},
        [FOVEA_BINARY] = {.encoding = FV_ENCODE_SIGNS},
    };
    *form = forms[request->dtype];
    form->pooled = request->output ? request->output == FOVEA_OUTPUT_POOLED : info->pooled_by_default;
    form->normalize = request->normalize;
    const int cols = form->pooled ? info->dim : info->token_cols;
    if (form->encoding != FV_ENCODE_FLOATS && cols % 8)
        return fv_fail(err, FOVEA_UNSUPPORTED, "rows are %d wide: int8, fp8 and binary need a multiple of 8",
                       cols);
    return FOVEA_OK;
}

static void plan_item(fv_job *job, size_t index, const fovea_item *item, const fv_bounds *bounds)
{
    fv_entry *entry = &job->entries[index];
    entry->result = &job->shown.results[index];
    if (fv_entry_plan(job, entry, item, bounds, &entry->result->error) != FOVEA_OK) {
        fv_entry_free(entry);
        return;
    }
    job->task_count += (size_t)entry->task_count;
    FV_FOR_EACH_TASK (task, entry) {
        job->shown.patches += fv_patch_count(&task->geometry);
        for (int i = 0; i < task->frame_count; i++)
            job->shown.decoded_bytes += task->frames[i].picture.pixel_bytes;
    }
}

static fv_job *create_job(fovea_engine *engine, const fovea_request *request)
{
    fv_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->entries = calloc(request->item_count, sizeof *job->entries);
    job->shown.results = calloc(request->item_count, sizeof *job->shown.results);
    job->stream = request->stream ? strdup(request->stream) : NULL;
    if (!job->entries || !job->shown.results || (request->stream && !job->stream)) {
        fovea_job_free(&job->shown);
        return NULL;
    }
    job->shown.count = request->item_count;
    job->shown.dtype = request->dtype;
    job->engine = engine;
    job->priority = request->priority;
    job->client = request->client;
    job->place = FV_NO_TURN;
    job->planned_at = fv_now_ms();
    job->deadline = request->deadline_ms > 0 ? job->planned_at + request->deadline_ms : INFINITY;
    return job;
}

fovea_status fv_plan(fovea_engine *engine, const fovea_request *request, fovea_job **planned,
                     fovea_error *err)
{
    *planned = NULL;
    fv_bounds bounds;
    fv_output_form form;
    FV_TRY(check_request(request, err));
    FV_TRY(fv_resolve_bounds(engine, request, &bounds, err));
    FV_TRY(resolve_form(&engine->info, request, &form, err));

    char fingerprint[FOVEA_FINGERPRINT_SIZE];
    fv_fingerprint(engine, &bounds, fingerprint);
    if (request->fingerprint && strcmp(request->fingerprint, fingerprint) != 0)
        return fv_fail(err, FOVEA_MISMATCH, "fingerprint is \"%.64s\", but the reply would carry %s",
                       request->fingerprint, fingerprint);

    fv_job *job = create_job(engine, request);
    if (!job)
        return fv_fail_memory(err);
    job->form = form;
    memcpy(job->shown.fingerprint, fingerprint, sizeof fingerprint);
    for (size_t i = 0; i < request->item_count; i++)
        plan_item(job, i, &request->items[i], &bounds);
    job->shown.timing.total_ms = fv_now_ms() - job->planned_at;
    *planned = &job->shown;
    return FOVEA_OK;
}

void fovea_job_free(fovea_job *shown)
{
    fv_job *job = (fv_job *)shown;
    /* A stranded job has two owners, its user and the engine, and goes with the second. */
    if (!job || atomic_exchange(&job->stranded, false))
        return;
    assert(!job->active);
    for (size_t i = 0; i < shown->count; i++)
        fv_entry_free(&job->entries[i]);
    free(job->entries);
    free(job->stream);
    free(shown->results);
    free(job);
}
