/* Threads for what would hold up the front: reading a video's index, hashing payloads, large copies. */
#ifndef FV_SERVER_SUPPORT_WORKERS_H
#define FV_SERVER_SUPPORT_WORKERS_H

#include "server/support/mailbox.h"

typedef struct fv_workers fv_workers;

/* Lives inside its subject, so that starting it cannot fail. */
typedef struct fv_errand {
    void (*work)(void *subject); /* on a worker, with done.subject */
    fv_note done;                /* posted afterwards */
    STAILQ_ENTRY(fv_errand) link;
} fv_errand;

/* Close *workers even after a failure. */
fovea_status fv_workers_open(int count, fv_mailbox *mailbox, fv_workers **workers, fovea_error *err);
/* Waits for the errands under way. Those that have not begun post `done` without their work. Accepts null. */
void fv_workers_close(fv_workers *workers);

/* Errands begin in the order of these calls. */
void fv_workers_start(fv_workers *workers, fv_errand *errand);

#endif
