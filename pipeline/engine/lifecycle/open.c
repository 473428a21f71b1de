#include "pipeline/engine/lifecycle/open.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/log.h"
#include "base/thread.h"
#include "pipeline/engine/lifecycle/description.h"
#include "pipeline/engine/lifecycle/warm.h"
#include "pipeline/engine/measure/losses.h"
#include "pipeline/engine/settings/backend.h"
#include "pipeline/engine/settings/open_model.h"
#include "pipeline/engine/settings/options.h"

typedef fovea_status step_fn(fovea_engine *engine, fovea_error *err);

/* A step of start-up on a thread of its own. */
typedef struct side_step {
    const char *name;
    step_fn *run;
    fovea_engine *engine;
    pthread_t thread;
    fovea_error error;
} side_step;

static void log_step(const char *name, double began)
{
    fv_log(FV_LOG_INFO, "start-up: %s took %.0f ms", name, fv_now_ms() - began);
}

static fovea_status run_step(const char *name, step_fn *run, fovea_engine *engine, fovea_error *err)
{
    const double began = fv_now_ms();
    FV_TRY(run(engine, err));
    log_step(name, began);
    return FOVEA_OK;
}

static void *side_step_main(void *context)
{
    side_step *step = context;
    step->error.status = run_step(step->name, step->run, step->engine, &step->error);
    return NULL;
}

static fovea_status begin_side_step(side_step *step, fovea_error *err)
{
    return fv_thread_start(&step->thread, "fovea-start", side_step_main, step, err);
}

/* `status` is that of the steps that this thread ran meanwhile. Their error wins over the side step's. */
static fovea_status end_side_step(side_step *step, fovea_status status, fovea_error *err)
{
    pthread_join(step->thread, NULL);
    if (status != FOVEA_OK || !step->error.status)
        return status;
    *err = step->error;
    return err->status;
}

static fovea_status open_model(fovea_engine *engine, const fovea_options *options, fovea_error *err)
{
    const double began = fv_now_ms();
    if (!(engine->model_name = strdup(options->model)) ||
        (options->keep_layers && !(engine->keep_layers = strdup(options->keep_layers))))
        return fv_fail_memory(err);
    FV_TRY(fv_open_model(options, &engine->model, err));
    log_step("finding the model", began);
    return FOVEA_OK;
}

/* It begins while the device opens, and so also brings the weights into the page cache for packing. */
static fovea_status hash_weights(fovea_engine *engine, fovea_error *err)
{
    return fv_model_digest(engine->model, FV_MAX(fv_usable_cores() / 2, 2), engine->digest, err);
}

static fovea_status open_device(fovea_engine *engine, const fovea_options *options, const fv_backend_ops *gpu,
                                fovea_error *err)
{
    const double began = fv_now_ms();
    fv_settings *settings = &engine->settings;
    FV_TRY(fv_open_backend(options, gpu, settings, &engine->backend, err));
    FV_TRY(fv_fit_settings(settings, engine->backend, engine->model, err));
    settings->options.model = engine->model_name;
    settings->options.keep_layers = engine->keep_layers;
    settings->options.fault = NULL;
    if (!(engine->budget = fv_budget_create(settings->options.decode_bytes)) ||
        !(engine->encoder = fv_encoder_create(engine->backend, settings)))
        return fv_fail_memory(err);
    fv_log(FV_LOG_INFO, "device: %s", settings->device_choice);
    log_step("opening the device", began);
    return FOVEA_OK;
}

static fovea_status pack_weights(fovea_engine *engine, fovea_error *err)
{
    return fv_encoder_load_tower(engine->encoder, err);
}

static fovea_status allocate_buffers(fovea_engine *engine, fovea_error *err)
{
    FV_TRY(fv_encoder_allocate(engine->encoder, err));
    FV_TRY(fv_sessions_create(&engine->settings, engine->backend, &engine->sessions, err));
    return fv_scheduler_create(&engine->settings, engine->encoder, engine->budget, engine->sessions,
                               &engine->fault, &engine->scheduler, err);
}

static fovea_status record_graphs(fovea_engine *engine, fovea_error *err)
{
    return fv_encoder_record_graphs(engine->encoder, err);
}

static fovea_status ready_device(fovea_engine *engine, const fovea_options *options,
                                 const fv_backend_ops *gpu, fovea_error *err)
{
    FV_TRY(open_device(engine, options, gpu, err));
    side_step buffers = {
        .name = "allocating buffers (in parallel)", .run = allocate_buffers, .engine = engine};
    FV_TRY(begin_side_step(&buffers, err));
    FV_TRY(end_side_step(&buffers, run_step("packing the weights", pack_weights, engine, err), err));
    return engine->settings.graph_rows ? run_step("recording graphs", record_graphs, engine, err) : FOVEA_OK;
}

/* Turns on what must not affect the warm-up: layer losses, faults, waiting for fuller batches, and the
 * watchdog, since a driver may take long to load its kernels. */
static fovea_status begin_service(fovea_engine *engine, const char *fault, fovea_error *err)
{
    const fovea_options *o = &engine->settings.options;
    fv_start_layer_losses(engine);
    FV_TRY(fv_fault_arm(&engine->fault, fault, err));
    fv_scheduler_begin_service(engine->scheduler, o->batch_wait_ms, o->watchdog_ms);
    return FOVEA_OK;
}

static fovea_status start(fovea_engine *engine, const fovea_options *options, const fv_backend_ops *gpu,
                          fovea_error *err)
{
    const double began = fv_now_ms();
    FV_TRY(open_model(engine, options, err));
    side_step digest = {.name = "hashing the weights (in parallel)", .run = hash_weights, .engine = engine};
    FV_TRY(begin_side_step(&digest, err));
    FV_TRY(end_side_step(&digest, ready_device(engine, options, gpu, err), err));

    if (!(engine->description = fv_description_create(engine)))
        return fv_fail_memory(err);
    FV_TRY(run_step("warming up", fv_start_and_warm_up, engine, err));
    FV_TRY(begin_service(engine, options->fault, err));
    log_step("the engine as a whole", began);
    fv_description_log(engine->description);
    return FOVEA_OK;
}

static void destroy(fovea_engine *engine)
{
    fv_scheduler_destroy(engine->scheduler);
    fv_encoder_destroy(engine->encoder);
    fv_sessions_destroy(engine->sessions);
    if (engine->backend)
        engine->backend->ops->close(engine->backend);
    fv_model_close(engine->model);
    fv_budget_destroy(engine->budget);
    free(engine->description);
    free(engine->model_name);
    free(engine->keep_layers);
    free(engine);
}

fovea_status fv_engine_open(const fovea_options *options, const fv_backend_ops *gpu, fovea_engine **opened,
                            fovea_error *err)
{
    fovea_error unread;
    err = err ? err : &unread;
    *opened = NULL;
    FV_TRY(fv_check_options(options, err));
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "libsodium did not start");

    fovea_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return fv_fail_memory(err);
    const fovea_status status = start(engine, options, gpu, err);
    if (status == FOVEA_OK) {
        *opened = engine;
        return FOVEA_OK;
    }
    fv_scheduler_stop(engine->scheduler); /* this cannot fail before the watchdog has a limit */
    destroy(engine);
    return status;
}

void fv_engine_close(fovea_engine *engine)
{
    /* A thread that is stuck in the device may yet wake, so then the whole engine has to stay. */
    if (engine && fv_scheduler_stop(engine->scheduler))
        destroy(engine);
}
