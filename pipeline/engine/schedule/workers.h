/* The first stage: threads that claim segments from the backlog and decode them.
 *
 * The host has one worker more than decode_threads, and neither pictures nor videos may have them all.
 * Reaching a frame that lies far from its keyframe takes seconds, and pictures should not wait for that.
 * There is also a worker for each of the device's video sessions, since one that waits for the device needs
 * no core.
 *
 * Call these functions without the lock. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_WORKERS_H
#define FV_PIPELINE_ENGINE_SCHEDULE_WORKERS_H

#include "pipeline/engine/decode/decode.h"
#include "pipeline/engine/schedule/dispatcher.h"

typedef struct fv_decode_workers fv_decode_workers;

/* Runs once on each worker's thread, without the lock, before the worker takes any segment. */
typedef void fv_warm_worker_fn(void *context, const fv_segment_decoder *decoder);

/* Destroy *created even if this fails. */
fovea_status fv_decode_workers_create(const fv_stage_modules *modules, fv_dispatcher *dispatcher,
                                      fv_decode_workers **created, fovea_error *err);
/* Returns once every worker has been through `warm`. */
fovea_status fv_decode_workers_start(fv_decode_workers *workers, fv_warm_worker_fn *warm, void *context,
                                     fovea_error *err);
/* Waits for the threads that were started to end. */
void fv_decode_workers_join(fv_decode_workers *workers);
/* Accepts null. */
void fv_decode_workers_destroy(fv_decode_workers *workers);

#endif
