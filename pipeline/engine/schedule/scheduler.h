/* Takes planned jobs to their answers, in batches. The rest of the engine sees this folder only through here.
 *
 *     submit ─> lanes ─> decode workers ─> decoded queues ─> dispatcher ─> batches in flight ─> completer
 *
 * One scheduler serves all the models of a device. Once it has started, any thread may call it. Its functions
 * take the lock themselves. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_SCHEDULER_H
#define FV_PIPELINE_ENGINE_SCHEDULE_SCHEDULER_H

#include "pipeline/engine/schedule/workers.h"

typedef struct fv_scheduler fv_scheduler;

/* The arguments must outlive the scheduler. Destroy *created even if this fails. */
fovea_status fv_scheduler_create(const fv_device_settings *settings, fv_encoder *encoder, fv_budget *budget,
                                 fv_sessions *sessions, fv_fault *fault, fv_scheduler **created,
                                 fovea_error *err);
/* Starts the threads, and returns once each decode worker has been through `warm`. */
fovea_status fv_scheduler_start(fv_scheduler *scheduler, fv_warm_worker_fn *warm, void *context,
                                fovea_error *err);
/* Waits for all jobs to be answered, and ends the threads. Returns false if one of them is stuck in the
 * device, and then nothing that it can reach may be freed. Accepts null, and a scheduler that has not
 * started. */
bool fv_scheduler_stop(fv_scheduler *scheduler);
/* Follows a successful stop. Accepts null. */
void fv_scheduler_destroy(fv_scheduler *scheduler);

/* Call it after the warm-up. It clears the statistics, and turns on batch_wait_ms and watchdog_ms. */
void fv_scheduler_begin_service(fv_scheduler *scheduler, double batch_wait_ms, double watchdog_ms);
/* Sets a tower's speed, from which the dispatcher judges how long it can hold a batch back. */
void fv_scheduler_set_ms_per_row(fv_scheduler *scheduler, const fv_tower_settings *tower, double ms);

/* As fovea_submit and fovea_cancel. */
void fv_scheduler_submit(fv_scheduler *scheduler, fv_job *job, fovea_done_fn *done, void *user);
void fv_scheduler_cancel(fv_scheduler *scheduler, fv_job *job);
/* Submits the job, and returns once it is done. */
void fv_scheduler_submit_and_wait(fv_scheduler *scheduler, fv_job *job);
/* Returns once none of the model's jobs is left. */
void fv_scheduler_wait_for_model(fv_scheduler *scheduler, int model_index);

/* Waits for the device to fall idle. The encoder is then the caller's alone, until it is returned. */
void fv_scheduler_borrow_encoder(fv_scheduler *scheduler);
void fv_scheduler_return_encoder(fv_scheduler *scheduler);
/* For a borrower that saw the device fail. */
void fv_scheduler_fail_device(fv_scheduler *scheduler, const fovea_error *cause);

fovea_status fv_scheduler_health(fv_scheduler *scheduler, fovea_error *err);
/* Whether the watchdog has given up on the device, and a thread has yet to return from it. */
bool fv_scheduler_is_stuck(fv_scheduler *scheduler);
int64_t fv_scheduler_queued_patches(fv_scheduler *scheduler, int model_index);
fovea_stats fv_scheduler_statistics(fv_scheduler *scheduler, int model_index);

#endif
