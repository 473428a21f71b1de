/* Start-up, with everything that can overlap overlapped, and shutdown.
 *
 *     find model ─┬─ open device ─┬─ pack weights ───┬─ record graphs ─┬─ warm up
 *                 │               └─ allocate, pin ──┘                 │
 *                 └─ read and hash the weights ────────────────────────┘
 */
#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "pipeline/engine/engine.h"
#include "pipeline/models/quant/quantize.h"

typedef fovea_status step_fn(fovea_engine *engine, fovea_error *err);

/* A step of start-up on a thread of its own. */
typedef struct side_step {
    const char *name;
    step_fn *run;
    fovea_engine *engine;
    pthread_t thread;
    fovea_error error;
} side_step;

const char *fovea_version(void)
{
    return FOVEA_VERSION;
}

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

/* `status` is that of what ran meanwhile, and takes precedence. */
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
    FV_TRY(fv_open_device(options, gpu, settings, &engine->backend, err));
    FV_TRY(fv_fit_settings(settings, engine->backend, engine->model, err));
    settings->options.model = engine->model_name;
    settings->options.keep_layers = engine->keep_layers;
    settings->options.fault = NULL;
    engine->budget.limit = settings->options.decode_bytes;
    engine->readers.budget = &engine->budget;
    engine->encoder = (fv_encoder){.backend = engine->backend, .model = engine->model, .settings = settings};
    fv_log(FV_LOG_INFO, "device: %s", settings->device_choice);
    log_step("opening the device", began);
    return FOVEA_OK;
}

static fovea_status pack_weights(fovea_engine *engine, fovea_error *err)
{
    return fv_encoder_load_tower(&engine->encoder, err);
}

static fovea_status allocate_buffers(fovea_engine *engine, fovea_error *err)
{
    const int workers = engine->settings.options.decode_threads + 1; /* see worker.c */
    FV_TRY(fv_encoder_allocate(&engine->encoder, err));
    if (!(engine->workers = calloc((size_t)workers, sizeof *engine->workers)))
        return fv_fail_memory(err);
    engine->worker_count = workers;
    for (int i = 0; i < workers && engine->settings.device_jpeg; i++)
        FV_TRY(fv_device_jpeg_open(&engine->workers[i].jpeg, engine->backend, &engine->settings, err));
    return FOVEA_OK;
}

/* No other thread may use the device meanwhile. */
static fovea_status record_graphs(fovea_engine *engine, fovea_error *err)
{
    return fv_tower_record(engine->encoder.tower, engine->encoder.stream, err);
}

static fovea_memory_plan plan_memory(const fovea_engine *engine)
{
    fovea_memory_plan plan = fv_encoder_memory(&engine->encoder);
    plan.decoding = engine->settings.options.decode_bytes;
    for (int i = 0; i < engine->worker_count; i++) {
        plan.transfers += engine->workers[i].jpeg.area_bytes;
        plan.pinned += FV_CONVEYOR_CHUNKS * engine->workers[i].jpeg.conveyor.chunk_bytes;
    }
    return plan;
}

static void name_numerics(fovea_engine *engine)
{
    fovea_options *o = &engine->settings.options;
    const fv_weight_format weights = fv_model_describe(engine->model)->format;
    const char *format = weights == FV_WEIGHTS_FLOAT ? NULL : fv_format_name(weights);
    char precision[64];
    if (format)
        snprintf(precision, sizeof precision, "%s%s in %s", format,
                 o->quantize_activations ? " with its activations" : "", o->precision);
    snprintf(engine->numerics, sizeof engine->numerics, "%s (%s), %s, %s", engine->backend->name,
             engine->backend->kernels, format ? precision : o->precision, o->jpeg_decoder);
    o->precision = format ? format : o->precision;
}

static void describe(fovea_engine *engine)
{
    const fv_settings *settings = &engine->settings;
    const fv_model_info *model = fv_model_describe(engine->model);
    fv_bounds bounds;
    fv_resolve_bounds(engine, &(fovea_request){0}, &bounds, NULL);
    fv_fingerprint(engine, &bounds, engine->fingerprint);
    name_numerics(engine);
    engine->info = (fovea_info){
        .model = engine->model_name,
        .family = model->family,
        .fingerprint = engine->fingerprint,
        .numerics = engine->numerics,
        .device_choice = settings->device_choice,
        .dim = model->dim,
        .token_cols = model->token_cols,
        .deepstack = model->deepstack,
        .merge = model->merge,
        .patch = model->patch,
        .temporal = model->temporal,
        .fixed_size = model->fixed_size,
        .pooled_by_default = model->pooled_by_default,
        .min_pixels = bounds.picture.min_pixels,
        .default_max_pixels = bounds.picture.max_pixels,
        .default_total_pixels = bounds.clip.total_pixels,
        .options = settings->options,
        .memory = plan_memory(engine),
    };
    memcpy(engine->info.released_options, &settings->options, sizeof engine->info.released_options);
}

static void log_limits(const fovea_info *info)
{
    const fovea_options *o = &info->options;
    const fovea_memory_plan *m = &info->memory;
    fv_log(FV_LOG_INFO, "model: %s (%s), fingerprint %s, numerics: %s", info->model, info->family,
           info->fingerprint, info->numerics);
    fv_log(FV_LOG_INFO,
           "limits: max_pixels %" PRId64 ", max_source_pixels %" PRId64
           ", batch_patches %d, decode_threads %d",
           o->max_pixels, o->max_source_pixels, o->batch_patches, o->decode_threads);
    fv_log(FV_LOG_INFO,
           "memory in MB: weights %.0f, activations %.0f, transfers %.0f, pinned %.0f, decoding up to %.0f",
           (double)m->weights / 1e6, (double)m->activations / 1e6, (double)m->transfers / 1e6,
           (double)m->pinned / 1e6, (double)m->decoding / 1e6);
}

static fovea_status start_threads(fovea_engine *engine, fovea_error *err)
{
    FV_TRY(fv_thread_start(&engine->completer, "fovea-complete", fv_completer_main, engine, err));
    engine->completer_started = true;
    FV_TRY(fv_thread_start(&engine->dispatcher, "fovea-dispatch", fv_dispatcher_main, engine, err));
    engine->dispatcher_started = true;
    for (; engine->workers_started < engine->worker_count; engine->workers_started++) {
        fv_worker *worker = &engine->workers[engine->workers_started];
        worker->engine = engine;
        FV_TRY(fv_thread_start(&worker->thread, "fovea-decode", fv_worker_main, worker, err));
    }
    return FOVEA_OK;
}

/* What would have disturbed the warm-up, in which a driver may take long to load its kernels. */
static fovea_status begin_service(fovea_engine *engine, const fovea_options *options, fovea_error *err)
{
    fv_start_losses(engine);
    pthread_mutex_lock(&engine->lock);
    engine->batch_wait_ms = options->batch_wait_ms;
    engine->totals = (fovea_stats){0};
    pthread_mutex_unlock(&engine->lock);
    FV_TRY(fv_fault_arm(&engine->fault, options->fault, err));
    FV_TRY(fv_thread_start(&engine->watchdog, "fovea-watchdog", fv_watchdog_main, engine, err));
    engine->watchdog_started = true;
    return FOVEA_OK;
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

static fovea_status start(fovea_engine *engine, const fovea_options *options, const fv_backend_ops *gpu,
                          fovea_error *err)
{
    const double began = fv_now_ms();
    FV_TRY(open_model(engine, options, err));
    side_step digest = {.name = "hashing the weights (in parallel)", .run = hash_weights, .engine = engine};
    FV_TRY(begin_side_step(&digest, err));
    FV_TRY(end_side_step(&digest, ready_device(engine, options, gpu, err), err));

    describe(engine);
    FV_TRY(start_threads(engine, err));
    FV_TRY(run_step("warming up", fv_warm_up, engine, err));
    FV_TRY(begin_service(engine, options, err));
    log_step("the engine as a whole", began);
    log_limits(&engine->info);
    return FOVEA_OK;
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

    fovea_engine *engine = malloc(sizeof *engine);
    if (!engine)
        return fv_fail_memory(err);
    *engine = (fovea_engine){.budget.lock = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .can_decode = PTHREAD_COND_INITIALIZER,
                             .can_dispatch = PTHREAD_COND_INITIALIZER,
                             .can_complete = PTHREAD_COND_INITIALIZER,
                             .quiet = PTHREAD_COND_INITIALIZER,
                             .alarm = PTHREAD_COND_INITIALIZER,
                             .next_deadline = INFINITY};
    const fovea_status status = start(engine, options, gpu, err);
    if (status == FOVEA_OK)
        *opened = engine;
    else
        fovea_close(engine);
    return status;
}

const fovea_info *fovea_describe(const fovea_engine *engine)
{
    return &engine->info;
}

static bool stays_stuck(fovea_engine *engine)
{
    const double patience = fv_now_ms() + 100;
    pthread_mutex_lock(&engine->lock);
    while (fv_engine_is_stuck(engine) && fv_now_ms() < patience)
        fv_wait_until(engine, &engine->quiet, fv_now_ms() + 5);
    const bool stuck = fv_engine_is_stuck(engine);
    pthread_mutex_unlock(&engine->lock);
    return stuck;
}

/* Fails if a thread is stuck in the device. */
static bool stop_threads(fovea_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    engine->batch_wait_ms = 0;
    pthread_cond_signal(&engine->can_dispatch);
    while (engine->jobs)
        pthread_cond_wait(&engine->quiet, &engine->lock);
    engine->stopping = true;
    pthread_cond_broadcast(&engine->can_decode);
    pthread_cond_signal(&engine->can_dispatch);
    pthread_cond_signal(&engine->can_complete);
    pthread_cond_broadcast(&engine->alarm);
    pthread_mutex_unlock(&engine->lock);
    if (engine->watchdog_started)
        pthread_join(engine->watchdog, NULL);
    if (stays_stuck(engine))
        return false;

    for (int i = 0; i < engine->workers_started; i++)
        pthread_join(engine->workers[i].thread, NULL);
    if (engine->dispatcher_started)
        pthread_join(engine->dispatcher, NULL);
    if (engine->completer_started)
        pthread_join(engine->completer, NULL);
    return true;
}

void fovea_close(fovea_engine *engine)
{
    if (!engine || !stop_threads(engine))
        return; /* a stuck thread may yet wake, so all that it knows must stay */
    for (fv_job *job; (job = LIST_FIRST(&engine->stranded));) {
        LIST_REMOVE(job, link);
        fovea_job_free(&job->shown);
    }
    for (int i = 0; i < engine->worker_count; i++)
        fv_device_jpeg_close(&engine->workers[i].jpeg);
    fv_encoder_close(&engine->encoder);
    if (engine->backend)
        engine->backend->ops->close(engine->backend);
    fv_model_close(engine->model);
    fv_budget_destroy(&engine->budget);
    free(engine->workers);
    free(engine->model_name);
    free(engine->keep_layers);
    free(engine);
}
