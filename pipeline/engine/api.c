/* The entry points of fovea.h, other than fovea_pull, which is the hub's. They convert the caller's structs
 * to this release's sizes, and hand over to a module. */
#include <stdlib.h>

#include "base/abi.h"
#include "pipeline/engine/lifecycle/description.h"
#include "pipeline/engine/lifecycle/open.h"
#include "pipeline/engine/measure/losses.h"
#include "pipeline/engine/measure/timing.h"
#include "pipeline/engine/plan/request.h"
#include "pipeline/engine/settings/open_model.h"

const char *fovea_version(void)
{
    return FOVEA_VERSION;
}

/* ---- The engine ---- */

fovea_status fovea_quantize_sized(const fovea_options *options, size_t options_size, const char *folder,
                                  fovea_error *err)
{
    fovea_options ours;
    FV_TRY(fv_import_struct(&ours, sizeof ours, options, options_size, "fovea_options", err));
    return fv_write_quantized(&ours, folder, err);
}

fovea_status fovea_open_sized(const fovea_options *options, size_t options_size, fovea_engine **engine,
                              fovea_error *err)
{
    fovea_options ours;
    *engine = NULL;
    FV_TRY(fv_import_struct(&ours, sizeof ours, options, options_size, "fovea_options", err));
    return fv_engines_open(&ours, &ours.model, 1, NULL, engine, err);
}

fovea_status fovea_open_together_sized(const fovea_options *options, size_t options_size,
                                       const char *const *models, size_t count, fovea_engine **engines,
                                       fovea_error *err)
{
    fovea_options ours;
    for (size_t i = 0; i < count; i++)
        engines[i] = NULL;
    FV_TRY(fv_import_struct(&ours, sizeof ours, options, options_size, "fovea_options", err));
    return fv_engines_open(&ours, models, count, NULL, engines, err);
}

void fovea_close(fovea_engine *engine)
{
    fv_engine_close(engine);
}

const fovea_info *fovea_describe(const fovea_engine *engine)
{
    return fv_description_info(engine->description);
}

int64_t fovea_queued_patches(fovea_engine *engine)
{
    return fv_scheduler_queued_patches(engine->device->scheduler, engine->settings.index);
}

fovea_status fovea_health(fovea_engine *engine, fovea_error *err)
{
    return fv_scheduler_health(engine->device->scheduler, err);
}

void fovea_statistics_sized(fovea_engine *engine, fovea_stats *stats, size_t stats_size)
{
    const fovea_stats ours = fv_scheduler_statistics(engine->device->scheduler, engine->settings.index);
    fv_export_struct(stats, stats_size, &ours, sizeof ours);
}

/* ---- Requests ---- */

static fv_job *whole_job(fovea_job *base)
{
    _Static_assert(offsetof(fv_job, base) == 0, "a job begins with what its user sees");
    return (fv_job *)base;
}

/* If the caller's items differ in size from ours, points the request at a copy, which the caller frees. */
static fovea_status import_items(fovea_request *request, size_t item_size, fovea_item **copy,
                                 fovea_error *err)
{
    const char *theirs = (const char *)request->items;
    if (item_size == sizeof **copy || !theirs || !request->item_count)
        return FOVEA_OK;
    if (!(request->items = *copy = calloc(request->item_count, sizeof **copy)))
        return fv_fail_memory(err);
    for (size_t i = 0; i < request->item_count; i++)
        FV_TRY(
            fv_import_struct(*copy + i, sizeof **copy, theirs + i * item_size, item_size, "fovea_item", err));
    return FOVEA_OK;
}

fovea_status fovea_plan_sized(fovea_engine *engine, const fovea_request *request, size_t request_size,
                              size_t item_size, fovea_job **job, fovea_error *err)
{
    fovea_request ours;
    fovea_item *items = NULL;
    fv_job *planned = NULL;
    *job = NULL;
    FV_TRY(fv_import_struct(&ours, sizeof ours, request, request_size, "fovea_request", err));
    fovea_status status = import_items(&ours, item_size, &items, err);
    if (status == FOVEA_OK)
        status = fv_plan_job(&engine->settings, engine->digest, &ours, &planned, err);
    free(items);
    FV_TRY(status);
    planned->engine = engine;
    *job = &planned->base;
    return FOVEA_OK;
}

fovea_status fovea_embed_sized(fovea_engine *engine, const fovea_request *request, size_t request_size,
                               size_t item_size, fovea_job **job, fovea_error *err)
{
    FV_TRY(fovea_plan_sized(engine, request, request_size, item_size, job, err));
    fv_scheduler_submit_and_wait(engine->device->scheduler, whole_job(*job));
    const fovea_error error = (*job)->error;
    if (!error.status)
        return FOVEA_OK;
    fovea_job_free(*job);
    *job = NULL;
    return fv_fail(err, error.status, "%s", error.message);
}

void fovea_watch_parts(fovea_job *job, fovea_part_fn *part)
{
    whole_job(job)->part = part;
}

void fovea_submit(fovea_job *job, fovea_done_fn *done, void *user)
{
    fv_job *whole = whole_job(job);
    fv_scheduler_submit(whole->engine->device->scheduler, whole, done, user);
}

void fovea_cancel(fovea_job *job)
{
    fv_job *whole = whole_job(job);
    if (whole->active) /* otherwise its engine may be closed */
        fv_scheduler_cancel(whole->engine->device->scheduler, whole);
}

void fovea_job_free(fovea_job *job)
{
    fv_job_free(whole_job(job));
}

/* ---- Measuring ---- */

fovea_status fovea_time_encoder(fovea_engine *engine, int width, int height, int batch, int runs, double *ms,
                                int64_t *patches, fovea_error *err)
{
    return fv_time_encoder(engine, width, height, batch, runs, ms, patches, err);
}

int fovea_layer_losses(fovea_engine *engine, fovea_layer_loss *losses, int room)
{
    return fv_read_layer_losses(engine, losses, room);
}
