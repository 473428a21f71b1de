/* Brings work from the engine's and libzmq's threads to the front's, which alone touches the server's state.
 */
#ifndef FV_SERVER_SUPPORT_MAILBOX_H
#define FV_SERVER_SUPPORT_MAILBOX_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/error.h"

/* Lives inside its subject, so that posting cannot fail. `run` may free it. */
typedef struct fv_note {
    void (*run)(void *subject);
    void *subject;
    STAILQ_ENTRY(fv_note) link;
} fv_note;

typedef struct fv_mailbox {
    int fd; /* readable while there are notes */
    pthread_mutex_t lock;
    STAILQ_HEAD(, fv_note) notes;
} fv_mailbox;

fovea_status fv_mailbox_open(fv_mailbox *mailbox, fovea_error *err);
void fv_mailbox_close(fv_mailbox *mailbox);

/* From any thread. */
void fv_mailbox_post(fv_mailbox *mailbox, fv_note *note);
/* Runs the notes in the order of posting, until there are none. */
void fv_mailbox_run(fv_mailbox *mailbox);

#endif
