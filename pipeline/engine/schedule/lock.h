/* The one lock that guards the queues, the batches in flight and every submitted job, with the conditions
 * that threads wait for. It is never held while pixels or results move, or while a user's callback runs. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_LOCK_H
#define FV_PIPELINE_ENGINE_SCHEDULE_LOCK_H

#include <stdbool.h>

typedef struct fv_lock fv_lock;

typedef enum fv_condition {
    FV_CAN_DECODE,   /* the decode workers wait for this */
    FV_CAN_DISPATCH, /* the dispatcher */
    FV_CAN_COMPLETE, /* the completer */
    FV_ALARM,        /* the watchdog, and a dispatcher that was told to hang */
    FV_QUIET,        /* callers, for jobs to end, for the encoder to be free, or for workers to warm up */
    FV_CONDITION_COUNT,
} fv_condition;

/* Null if memory ran out. */
fv_lock *fv_lock_create(void);
/* Accepts null. */
void fv_lock_destroy(fv_lock *lock);

void fv_lock_acquire(fv_lock *lock);

/* The rest need the lock. */

void fv_lock_release(fv_lock *lock);
void fv_lock_wait(fv_lock *lock, fv_condition condition);
/* Gives up at `ms` on fv_now_ms's clock, which may be infinite. */
void fv_lock_wait_until(fv_lock *lock, fv_condition condition, double ms);
void fv_lock_signal(fv_lock *lock, fv_condition condition);
void fv_lock_broadcast(fv_lock *lock, fv_condition condition);

/* Tells the engine's threads to return, and wakes them. */
void fv_lock_stop_threads(fv_lock *lock);
bool fv_lock_is_stopping(const fv_lock *lock);

#endif
