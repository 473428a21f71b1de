#include "server/support/mailbox.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct fv_mailbox {
    int fd;
    pthread_mutex_t lock;
    STAILQ_HEAD(, fv_callback) callbacks;
};

fovea_status fv_mailbox_open(fv_mailbox **mailbox, fovea_error *err)
{
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot create an eventfd: %s", strerror(errno));
    fv_mailbox *self = *mailbox = malloc(sizeof *self);
    if (!self) {
        close(fd);
        return fv_fail_memory(err);
    }
    self->fd = fd;
    pthread_mutex_init(&self->lock, NULL);
    STAILQ_INIT(&self->callbacks);
    return FOVEA_OK;
}

void fv_mailbox_close(fv_mailbox *mailbox)
{
    close(mailbox->fd);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

int fv_mailbox_fd(const fv_mailbox *mailbox)
{
    return mailbox->fd;
}

void fv_mailbox_post(fv_mailbox *mailbox, fv_callback *callback)
{
    pthread_mutex_lock(&mailbox->lock);
    const bool first = STAILQ_EMPTY(&mailbox->callbacks);
    STAILQ_INSERT_TAIL(&mailbox->callbacks, callback, link);
    pthread_mutex_unlock(&mailbox->lock);
    if (first)
        eventfd_write(mailbox->fd, 1);
}

static fv_callback *take(fv_mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    fv_callback *callback = STAILQ_FIRST(&mailbox->callbacks);
    if (callback)
        STAILQ_REMOVE_HEAD(&mailbox->callbacks, link);
    pthread_mutex_unlock(&mailbox->lock);
    return callback;
}

void fv_mailbox_run(fv_mailbox *mailbox)
{
    eventfd_t count;
    eventfd_read(mailbox->fd, &count);
    for (fv_callback *callback; (callback = take(mailbox));)
        callback->run(callback->subject);
}
