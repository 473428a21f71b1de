/* The requests that wait for a worker to plan them, or are being planned.
 *
 * Long plans have workers of their own, so no picture waits behind a video. Each client's requests stand in
 * lanes, one for each priority and pool of workers, and only the first of a lane is given to the workers. So
 * a client cannot keep others of its priority waiting, and its own urgent requests overtake the rest.
 * Requests on streams all share one lane, since overtaking would let an older frame replace a newer one.
 *
 * Only the event loop calls this module. */
#ifndef FV_SERVER_CORE_PLAN_QUEUE_H
#define FV_SERVER_CORE_PLAN_QUEUE_H

#include "server/support/workers.h"

/* One client's lanes. It starts zeroed, and is empty again once all its entries have left. */
typedef LIST_HEAD(, fv_plan_lane) fv_plan_lanes;

/* A request's place. It starts with the first four members set, and only this module writes the rest. */
typedef struct fv_plan_entry {
    fv_work_item work_item;
    fv_workers *workers;
    bool on_stream;
    double deadline_ms; /* by fv_now_ms; may be infinite */

    struct fv_plan_lane *lane;
    bool timed; /* it is in `by_deadline` */
    TAILQ_ENTRY(fv_plan_entry) in_lane, by_deadline;
} fv_plan_entry;

typedef struct fv_plan_queue {
    fv_mailbox *mailbox;
    TAILQ_HEAD(fv_plan_entries, fv_plan_entry) by_deadline;
} fv_plan_queue;

void fv_plan_queue_init(fv_plan_queue *queue, fv_mailbox *mailbox);

/* False if memory ran out. Otherwise work_item.done runs once, later, and must call fv_plan_queue_leave. */
bool fv_plan_queue_add(fv_plan_queue *queue, fv_plan_lanes *lanes, fv_plan_entry *entry);
/* Lets the next entry of its lane begin. */
void fv_plan_queue_leave(fv_plan_queue *queue, fv_plan_entry *entry);
/* Forgets the entry's deadline, and skips its work unless that has begun. Accepts an entry that is zeroed, or
 * has left. */
void fv_plan_queue_withdraw(fv_plan_queue *queue, fv_plan_entry *entry);

/* Whether any request on a stream is in the lanes. */
bool fv_plan_lanes_have_streams(const fv_plan_lanes *lanes);
/* The entry whose deadline comes first, or null if none has one. */
fv_plan_entry *fv_plan_queue_most_pressing(const fv_plan_queue *queue);

#endif
