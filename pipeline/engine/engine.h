/* The engine's state, and what its files ask of each other.
 *
 *     plan ─> submit ─> lanes ─> decode workers ─> `decoded` ─> dispatcher ─> batches ─> completer
 *
 * One lock guards the queues and every submitted job. It is never held while pixels or results move, or while
 * a user's callback runs. */
#ifndef FV_PIPELINE_ENGINE_ENGINE_H
#define FV_PIPELINE_ENGINE_ENGINE_H

#include "pipeline/engine/decode/device_jpeg.h"
#include "pipeline/engine/decode/readers.h"
#include "pipeline/engine/device/encoder.h"
#include "pipeline/engine/schedule/lanes.h"
#include "pipeline/engine/settings/fault.h"

/* A thread's wait for the device, as the watchdog sees it. */
typedef struct fv_watch {
    bool waiting;
    int ticks;
} fv_watch;

typedef struct fv_worker {
    fovea_engine *engine;
    pthread_t thread;
    fv_device_jpeg jpeg;
    fv_task *task; /* null when idle, and once the watchdog has ended the task */
    fv_watch watch;
} fv_worker;

/* A request's bounds on resized pictures, and on the frames of a clip. */
typedef struct fv_bounds {
    fv_sizing picture, clip;
} fv_bounds;

struct fovea_engine {
    /* Constant once the engine is open. */
    fovea_info info;
    fv_settings settings;
    char *model_name, *keep_layers;
    char numerics[256], fingerprint[FOVEA_FINGERPRINT_SIZE];
    uint8_t digest[FV_DIGEST_BYTES];
    fv_model *model;
    fv_backend *backend;
    fv_worker *workers;
    pthread_t dispatcher, completer, watchdog;
    int worker_count, workers_started;
    bool dispatcher_started, completer_started, watchdog_started;

    fv_encoder encoder;
    fv_budget budget;
    fv_fault fault;

    pthread_mutex_t lock;
    pthread_cond_t can_decode, can_dispatch, can_complete, quiet, alarm;
    LIST_HEAD(, fv_job) unfinished, stranded;
    fv_job *finished; /* their `done` is still to be called */
    int workers_warm;
    fv_lanes lanes;
    fv_readers readers;
    int decoding[2]; /* tasks in workers' hands, by `moving` */
    fv_queue decoded;
    uint64_t submissions;
    int64_t jobs, queued_patches;
    double next_deadline; /* no job expires before this */

    uint64_t filled, launched, completed; /* batch number n uses encoder.batches[n % settings.batches] */
    double ms_per_row;                    /* the best rate that the device has shown; 0 until it has */
    double needed_at;                     /* when the device will want the next batch */
    double batch_wait_ms;                 /* the option, except while opening and closing */
    bool encoder_taken;                   /* a thread is uploading and computing */
    fv_watch dispatcher_watch, completer_watch;
    fovea_stats totals;
    bool stopping, hung;
    fovea_error failure; /* of the device */
};

static inline fv_batch *fv_batch_number(fovea_engine *engine, uint64_t number)
{
    return &engine->encoder.batches[number % (uint64_t)engine->settings.batches];
}

/* open.c. `gpu`, unless null, takes the place of the CUDA module. */
fovea_status fv_engine_open(const fovea_options *options, const fv_backend_ops *gpu, fovea_engine **opened,
                            fovea_error *err);

fovea_status fv_await(fovea_job **job, fovea_error *err);
fovea_status fv_quantize(const fovea_options *options, const char *folder, fovea_error *err);
fovea_stats fv_statistics(fovea_engine *engine);

/* plan.c */
fovea_status fv_plan(fovea_engine *engine, const fovea_request *request, fovea_job **job, fovea_error *err);
fovea_status fv_resolve_bounds(const fovea_engine *engine, const fovea_request *request, fv_bounds *bounds,
                               fovea_error *err);
void fv_fingerprint(const fovea_engine *engine, const fv_bounds *bounds,
                    char fingerprint[FOVEA_FINGERPRINT_SIZE]);

/* entry.c */

/* Fills in the entry, and its result's shape. Free the entry even if this fails. */
fovea_status fv_entry_plan(fv_job *job, fv_entry *entry, const fovea_item *item, const fv_bounds *bounds,
                           fovea_error *err);
void fv_entry_free(fv_entry *entry);
/* Sets the task's geometry and out_bytes from its frames and form, or says which limit they break. */
fovea_status fv_task_plan(const fovea_engine *engine, fv_task *task, fv_sizing bounds, fovea_error *err);

/* job.c. All need the lock. */

/* Ends a task's decoding, which failed unless `error` is null: queues it for a batch, or ends it. */
void fv_task_decoded(fovea_engine *engine, fv_task *task, const fovea_error *error);
/* Takes a task out of its queue for good: nothing cancels it from here on. */
void fv_task_start(fv_task *task);
/* Ends a started task, whose pixels are not its concern. `error`, unless null, fails its item. */
void fv_task_settle(fovea_engine *engine, fv_task *task, const fovea_error *error);
/* Fails the jobs that have waited beyond their deadline. */
void fv_expire_jobs(fovea_engine *engine);
/* Fails every job that waits, and all later ones. */
void fv_fail_engine(fovea_engine *engine, const fovea_error *cause);
/* Calls the finished jobs' `done`. Returns whether there were any, and so whether it let go of the lock. */
bool fv_deliver_jobs(fovea_engine *engine);

/* decode.c. `reserved` is what the caller holds of the budget; the task's buffers are taken out of it. */

/* The host memory that a task holds at its peak, its video's reader aside. */
size_t fv_decode_need(const fovea_engine *engine, const fv_task *task);
/* From the task's payloads to what a batch takes. Free its pixels even if this fails. */
fovea_status fv_task_decode(fv_worker *worker, fv_task *task, size_t *reserved, fovea_error *err);
void fv_task_free_pixels(fovea_engine *engine, fv_task *task);

/* dispatch.c. Launches what is decoded if a GPU has nothing to do, which spares a lone request the wait for
 * the dispatcher to wake. Holds the lock before and after. */
void fv_dispatch_if_idle(fovea_engine *engine);

/* The threads. The context of the first is its fv_worker, and that of the others the engine. */
void *fv_worker_main(void *context);
void *fv_dispatcher_main(void *context);
void *fv_completer_main(void *context);
void *fv_watchdog_main(void *context);

/* watchdog.c. All need the lock. */

/* Waits for `signal` until `ms` on fv_now_ms's clock, which may be infinite. */
void fv_wait_until(fovea_engine *engine, pthread_cond_t *signal, double ms);
/* Whether a thread has yet to return from a device that hung. */
bool fv_engine_is_stuck(const fovea_engine *engine);

/* measure.c */
void fv_start_losses(fovea_engine *engine);

/* warm.c. Each worker calls the first as it starts, and the second waits for them all. */
void fv_warm_worker(fv_worker *worker);
fovea_status fv_warm_up(fovea_engine *engine, fovea_error *err);

#endif
