#include "server/support/mailbox.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

fovea_status fv_mailbox_open(fv_mailbox *mailbox, fovea_error *err)
{
    mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mailbox->fd < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot create an eventfd: %s", strerror(errno));
    pthread_mutex_init(&mailbox->lock, NULL);
    STAILQ_INIT(&mailbox->notes);
    return FOVEA_OK;
}

void fv_mailbox_close(fv_mailbox *mailbox)
{
    close(mailbox->fd);
    pthread_mutex_destroy(&mailbox->lock);
}

void fv_mailbox_post(fv_mailbox *mailbox, fv_note *note)
{
    pthread_mutex_lock(&mailbox->lock);
    const bool first = STAILQ_EMPTY(&mailbox->notes);
    STAILQ_INSERT_TAIL(&mailbox->notes, note, link);
    pthread_mutex_unlock(&mailbox->lock);
    if (first)
        eventfd_write(mailbox->fd, 1);
}

static fv_note *take(fv_mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    fv_note *note = STAILQ_FIRST(&mailbox->notes);
    if (note)
        STAILQ_REMOVE_HEAD(&mailbox->notes, link);
    pthread_mutex_unlock(&mailbox->lock);
    return note;
}

void fv_mailbox_run(fv_mailbox *mailbox)
{
    eventfd_t count;
    eventfd_read(mailbox->fd, &count);
    for (fv_note *note; (note = take(mailbox));)
        note->run(note->subject);
}
