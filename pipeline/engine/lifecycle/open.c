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

typedef fovea_status step_fn(fv_device *device, fovea_error *err);

/* A step of start-up on a thread of its own. */
typedef struct side_step {
    const char *name;
    step_fn *run;
    fv_device *device;
    pthread_t thread;
    fovea_error error;
} side_step;

static void log_step(const char *name, double began)
{
    fv_log(FV_LOG_INFO, "start-up: %s took %.0f ms", name, fv_now_ms() - began);
}

static fovea_status run_step(const char *name, step_fn *run, fv_device *device, fovea_error *err)
{
    const double began = fv_now_ms();
    FV_TRY(run(device, err));
    log_step(name, began);
    return FOVEA_OK;
}

static void *side_step_main(void *context)
{
    side_step *step = context;
    step->error.status = run_step(step->name, step->run, step->device, &step->error);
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

/* Passes a status on. Among several models, an error says which one it concerns. */
static fovea_status blame(const fovea_engine *engine, fovea_status status, fovea_error *err)
{
    if (status == FOVEA_OK || engine->device->engine_count == 1 || strstr(err->message, engine->model_name))
        return status;
    return fv_fail(err, status, "%s: %s", engine->model_name, err->message);
}

static fovea_status open_model(fovea_engine *engine, fovea_options options, fovea_error *err)
{
    const double began = fv_now_ms();
    fv_model_settings *settings = &engine->settings;
    options.model = engine->model_name;
    FV_TRY(fv_open_model(&options, &engine->model, err));
    FV_TRY(fv_open_text_side(&options, engine->model, &engine->text, &settings->text_refusal, err));
    settings->model = engine->model;
    settings->text = engine->text;
    log_step("finding the model", began);
    return FOVEA_OK;
}

static fovea_status open_models(fv_device *device, const fovea_options *options, const char *const *names,
                                fovea_error *err)
{
    if (options->keep_layers && !(device->keep_layers = strdup(options->keep_layers)))
        return fv_fail_memory(err);
    FV_FOR_EACH_ENGINE (engine, device) {
        engine->device = device;
        if (!(engine->model_name = strdup(*names++)))
            return fv_fail_memory(err);
        FV_TRY(blame(engine, open_model(engine, *options, err), err));
    }
    return FOVEA_OK;
}

/* It begins while the device opens, and so also brings the weights into the page cache for packing. */
static fovea_status hash_weights(fv_device *device, fovea_error *err)
{
    const int threads = FV_MAX(fv_usable_cores() / 2, 2);
    FV_FOR_EACH_ENGINE (engine, device) {
        FV_TRY(fv_model_digest(engine->model, threads, engine->digest, err));
        if (fv_model_describe(engine->model)->label_count)
            fv_classifier_digest(engine->model, engine->classifier_digest);
        if (engine->text)
            FV_TRY(fv_text_digest(engine->text, threads, engine->text_digest, err));
    }
    return FOVEA_OK;
}

static int64_t count_parameters(fv_device *device)
{
    int64_t count = 0;
    FV_FOR_EACH_ENGINE (engine, device) {
        count += fv_model_describe(engine->model)->parameters;
        count += engine->text ? fv_model_describe(fv_text_model(engine->text))->parameters : 0;
    }
    return count;
}

static fovea_status open_device(fv_device *device, const fovea_options *options, const fv_backend_ops *gpu,
                                fovea_error *err)
{
    const double began = fv_now_ms();
    fv_device_settings *settings = &device->settings;
    FV_TRY(fv_open_backend(options, gpu, settings, &device->backend, err));
    settings->options.keep_layers = device->keep_layers;
    settings->options.model = settings->options.fault = NULL;
    fv_fit_device(settings, device->backend, count_parameters(device));
    FV_FOR_EACH_ENGINE (engine, device) {
        FV_TRY(blame(engine, fv_fit_model(&engine->settings, settings, device->backend, err), err));
        engine->settings.options.model = engine->model_name;
    }
    if (!(device->budget = fv_budget_create(settings->options.decode_bytes)) ||
        !(device->encoder = fv_encoder_create(device->backend, settings)))
        return fv_fail_memory(err);
    fv_log(FV_LOG_INFO, "device: %s", settings->choice);
    log_step("opening the device", began);
    return FOVEA_OK;
}

static fovea_status pack_weights(fv_device *device, fovea_error *err)
{
    return fv_encoder_load_towers(device->encoder, err);
}

static fovea_status allocate_buffers(fv_device *device, fovea_error *err)
{
    FV_TRY(fv_encoder_allocate(device->encoder, err));
    FV_TRY(fv_sessions_create(&device->settings, device->backend, &device->sessions, err));
    return fv_scheduler_create(&device->settings, device->encoder, device->budget, device->sessions,
                               &device->fault, &device->scheduler, err);
}

static fovea_status record_graphs(fv_device *device, fovea_error *err)
{
    return fv_encoder_record_graphs(device->encoder, err);
}

static fovea_status ready_device(fv_device *device, const fovea_options *options, const fv_backend_ops *gpu,
                                 fovea_error *err)
{
    FV_TRY(open_device(device, options, gpu, err));
    side_step buffers = {
        .name = "allocating buffers (in parallel)", .run = allocate_buffers, .device = device};
    FV_TRY(begin_side_step(&buffers, err));
    FV_TRY(end_side_step(&buffers, run_step("packing the weights", pack_weights, device, err), err));
    return device->backend->ops->graph_begin ? run_step("recording graphs", record_graphs, device, err)
                                             : FOVEA_OK;
}

/* Turns on what must not affect the warm-up: layer losses, faults, waiting for fuller batches, and the
 * watchdog, since a driver may take long to load its kernels. */
static fovea_status begin_service(fv_device *device, const char *fault, fovea_error *err)
{
    const fovea_options *o = &device->settings.options;
    FV_FOR_EACH_ENGINE (engine, device)
        fv_start_layer_losses(engine);
    FV_TRY(fv_fault_arm(&device->fault, fault, err));
    fv_scheduler_begin_service(device->scheduler, o->batch_wait_ms, o->watchdog_ms);
    return FOVEA_OK;
}

static fovea_status start(fv_device *device, const fovea_options *options, const char *const *models,
                          const fv_backend_ops *gpu, fovea_error *err)
{
    const double began = fv_now_ms();
    FV_TRY(open_models(device, options, models, err));
    side_step digest = {.name = "hashing the weights (in parallel)", .run = hash_weights, .device = device};
    FV_TRY(begin_side_step(&digest, err));
    FV_TRY(end_side_step(&digest, ready_device(device, options, gpu, err), err));

    FV_FOR_EACH_ENGINE (engine, device)
        if (!(engine->description = fv_description_create(engine)))
            return fv_fail_memory(err);
    FV_TRY(run_step("warming up", fv_start_and_warm_up, device, err));
    FV_TRY(begin_service(device, options->fault, err));
    log_step("the engine as a whole", began);
    FV_FOR_EACH_ENGINE (engine, device)
        fv_description_log(engine->description);
    fv_description_log_memory(device->engines->description);
    return FOVEA_OK;
}

static void destroy(fv_device *device)
{
    fv_scheduler_destroy(device->scheduler);
    fv_encoder_destroy(device->encoder);
    fv_sessions_destroy(device->sessions);
    if (device->backend)
        device->backend->ops->close(device->backend);
    FV_FOR_EACH_ENGINE (engine, device) {
        fv_text_close(engine->text);
        fv_model_close(engine->model);
        free(engine->description);
        free(engine->model_name);
    }
    fv_budget_destroy(device->budget);
    free(device->keep_layers);
    free(device);
}

static fovea_status check(fovea_options options, const char *const *models, size_t count, fovea_error *err)
{
    if (!models || count < 1 || count > FV_MODELS_HIGH)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%zu models were given: expected 1 to %d", models ? count : 0,
                       FV_MODELS_HIGH);
    for (size_t i = 0; i < count; i++) {
        options.model = models[i];
        FV_TRY(fv_check_options(&options, err));
    }
    return FOVEA_OK;
}

fovea_status fv_engines_open(const fovea_options *options, const char *const *models, size_t count,
                             const fv_backend_ops *gpu, fovea_engine **engines, fovea_error *err)
{
    fovea_error unread;
    err = err ? err : &unread;
    FV_TRY(check(*options, models, count, err));
    if (sodium_init() < 0)
        return fv_fail(err, FOVEA_INTERNAL, "libsodium did not start");

    fv_device *device = calloc(1, sizeof *device + count * sizeof(fovea_engine));
    if (!device)
        return fv_fail_memory(err);
    device->open_engines = device->engine_count = (int)count;
    const fovea_status status = start(device, options, models, gpu, err);
    if (status != FOVEA_OK) {
        fv_scheduler_stop(device->scheduler); /* this cannot fail before the watchdog has a limit */
        destroy(device);
        return status;
    }
    FV_FOR_EACH_ENGINE (engine, device)
        *engines++ = engine;
    return FOVEA_OK;
}

void fv_engine_close(fovea_engine *engine)
{
    if (!engine)
        return;
    fv_device *device = engine->device;
    if (device->open_engines > 1) /* stopping waits too, and no longer for fuller batches */
        fv_scheduler_wait_for_model(device->scheduler, engine->settings.index);
    /* A thread that is stuck in the device may yet wake, so then everything has to stay. */
    if (--device->open_engines <= 0 && fv_scheduler_stop(device->scheduler))
        destroy(device);
}
