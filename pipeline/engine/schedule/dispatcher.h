/* The middle stage. It packs decoded segments into batches and launches them, each for the tower that
 * shares.h prefers.
 *
 * At most one batch is queued behind the one that computes. A full batch is queued at once. One with room to
 * spare, or out of its turn, is held until the device is about to need it, which for an idle device is now.
 */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_DISPATCHER_H
#define FV_PIPELINE_ENGINE_SCHEDULE_DISPATCHER_H

#include "pipeline/engine/schedule/completer.h"

typedef struct fv_dispatcher fv_dispatcher;

/* Null if memory ran out. */
fv_dispatcher *fv_dispatcher_create(const fv_stage_modules *modules, fv_completer *completer);
fovea_status fv_dispatcher_start(fv_dispatcher *dispatcher, fovea_error *err);
/* Waits for its thread to end, if it has one. */
void fv_dispatcher_join(fv_dispatcher *dispatcher);
/* Accepts null. */
void fv_dispatcher_destroy(fv_dispatcher *dispatcher);

/* The rest hold the lock before and after. */

/* The least time that the device needs for what it has begun, and for all that is decoded. */
double fv_dispatcher_queued_ms(const fv_dispatcher *dispatcher);

/* How long a decoded segment may wait for a fuller batch. It begins at 0. */
void fv_dispatcher_set_batch_wait(fv_dispatcher *dispatcher, double ms);

/* If a GPU has nothing to do, launches what is decoded on the calling thread. That spares a lone request the
 * wait for the dispatcher's thread to wake. */
void fv_dispatcher_launch_if_idle(fv_dispatcher *dispatcher);

/* Waits until there are no jobs, and then launches nothing until the encoder is returned. */
void fv_dispatcher_borrow_encoder(fv_dispatcher *dispatcher);
void fv_dispatcher_return_encoder(fv_dispatcher *dispatcher);

#endif
