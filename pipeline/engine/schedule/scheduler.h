/* Takes planned jobs to their answers, in batches. The rest of the engine sees this folder only through here.
 *
 *     submit ─> lanes ─> decode workers ─> decoded queue ─> dispatcher ─> batches in flight ─> completer
 *
 * Once it has started, any thread may call it. Its functions take the lock themselves. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_SCHEDULER_H
#define FV_PIPELINE_ENGINE_SCHEDULE_SCHEDULER_H

#include "pipeline/engine/schedule/workers.h"

typedef struct fv_sched fv_sched;

/* The arguments must outlive the scheduler. Destroy *created even if this fails. */
fovea_status fv_sched_create(const fv_settings *settings, fv_backend *backend, fv_encoder *encoder,
                             fv_budget *budget, fv_fault *fault, fv_sched **created, fovea_error *err);
/* Starts the threads, and returns once each decode worker has been through `warm`. */
fovea_status fv_sched_start(fv_sched *scheduler, fv_warm_worker_fn *warm, void *context, fovea_error *err);
/* Waits for all jobs to be answered, and ends the threads. Returns false if one of them is stuck in the
 * device, and then nothing that it can reach may be freed. Accepts null, and a scheduler that has not
 * started. */
bool fv_sched_stop(fv_sched *scheduler);
/* Follows a successful stop. Accepts null. */
void fv_sched_destroy(fv_sched *scheduler);

/* Call it after the warm-up. It clears the statistics, and turns on batch_wait_ms and watchdog_ms. */
void fv_sched_begin_service(fv_sched *scheduler, double batch_wait_ms, double watchdog_ms);
/* Sets the device's speed, from which the dispatcher judges how long it can hold a batch back. */
void fv_sched_set_ms_per_row(fv_sched *scheduler, double ms);

/* As fovea_submit and fovea_cancel. */
void fv_sched_submit(fv_sched *scheduler, fv_job *job, fovea_done_fn *done, void *user);
void fv_sched_cancel(fv_sched *scheduler, fv_job *job);
/* Submits the job, and returns once it is done. */
void fv_sched_encode(fv_sched *scheduler, fv_job *job);

/* Waits for the engine to fall idle. The encoder is then the caller's alone, until it is returned. */
void fv_sched_borrow_encoder(fv_sched *scheduler);
void fv_sched_return_encoder(fv_sched *scheduler);
/* For a borrower that saw the device fail. */
void fv_sched_fail_device(fv_sched *scheduler, const fovea_error *cause);

fovea_status fv_sched_health(fv_sched *scheduler, fovea_error *err);
/* Whether the watchdog has given up on the device, and a thread has yet to return from it. */
bool fv_sched_is_stuck(fv_sched *scheduler);
int64_t fv_sched_queued_patches(fv_sched *scheduler);
fovea_stats fv_sched_statistics(fv_sched *scheduler);
/* Adds the device and pinned memory of its decode workers to the plan. */
void fv_sched_count_memory(const fv_sched *scheduler, fovea_memory_plan *plan);

#endif
