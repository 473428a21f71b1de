/* A pool of threads for work that would hold up the event loop: reading a video's index, hashing payloads,
 * and filling large stretches of memory. */
#ifndef FV_SERVER_SUPPORT_WORKERS_H
#define FV_SERVER_SUPPORT_WORKERS_H

#include "server/support/mailbox.h"

typedef struct fv_workers fv_workers;

/* A work item is stored inside its subject, so starting it allocates nothing and cannot fail. */
typedef struct fv_work_item {
    void (*work)(void *subject); /* runs on a worker, and is given done.subject */
    fv_callback done;            /* runs on the event loop afterwards */
    int priority;                /* higher goes first */

    bool waiting;
    TAILQ_ENTRY(fv_work_item) link;
} fv_work_item;

/* Work that has begun cannot be interrupted. So an item begins only while fewer than `count` of its priority
 * or above are under way, and one more thread is kept for an item that outranks them. `name` is the threads'.
 * The caller closes *workers even after a failure. */
fovea_status fv_workers_open(const char *name, int count, fv_mailbox *mailbox, fv_workers **workers,
                             fovea_error *err);
/* Waits for the work that is under way. Work that has not begun is skipped, but its `done` is still posted.
 * Accepts null. */
void fv_workers_close(fv_workers *workers);

/* Work items begin by priority, and then in the order of these calls. */
void fv_workers_start(fv_workers *workers, fv_work_item *work_item);
/* Skips an item's work if that has not begun. Its `done` is posted in any case. */
void fv_workers_withdraw(fv_workers *workers, fv_work_item *work_item);

#endif
