/* A queue of callbacks for the event loop. The server's state belongs to that one thread, so the engine's
 * threads, libzmq's threads and the workers post a callback here instead of touching it. */
#ifndef FV_SERVER_SUPPORT_MAILBOX_H
#define FV_SERVER_SUPPORT_MAILBOX_H

#include <sys/queue.h>

#include "base/error.h"

typedef struct fv_mailbox fv_mailbox;

/* A callback is stored inside its subject, so posting it allocates nothing and cannot fail. It must not be
 * posted again before `run` has been called, and `run` may free it. */
typedef struct fv_callback {
    void (*run)(void *subject);
    void *subject;
    STAILQ_ENTRY(fv_callback) link;
} fv_callback;

fovea_status fv_mailbox_open(fv_mailbox **mailbox, fovea_error *err);
void fv_mailbox_close(fv_mailbox *mailbox);

/* An eventfd that is readable while callbacks are waiting. Writing to it only wakes the event loop. */
int fv_mailbox_fd(const fv_mailbox *mailbox);

/* Any thread may post. */
void fv_mailbox_post(fv_mailbox *mailbox, fv_callback *callback);
/* Runs the callbacks in the order in which they were posted, until none is left. */
void fv_mailbox_run(fv_mailbox *mailbox);

#endif
