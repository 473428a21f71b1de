#include "server/support/workers.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/thread.h"

struct fv_workers {
    fv_mailbox *mailbox;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, fv_work_item) waiting;
    bool closing;
    int count;
    pthread_t threads[];
};

static void *run(void *context)
{
    fv_workers *workers = context;
    pthread_mutex_lock(&workers->lock);
    for (;;) {
        while (STAILQ_EMPTY(&workers->waiting) && !workers->closing)
            pthread_cond_wait(&workers->changed, &workers->lock);
        fv_work_item *work_item = STAILQ_FIRST(&workers->waiting);
        if (!work_item)
            break;
        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        const bool wanted = !workers->closing;
        pthread_mutex_unlock(&workers->lock);
        if (wanted)
            work_item->work(work_item->done.subject);
        fv_mailbox_post(workers->mailbox, &work_item->done);
        pthread_mutex_lock(&workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

fovea_status fv_workers_open(int count, fv_mailbox *mailbox, fv_workers **workers, fovea_error *err)
{
    fv_workers *self = *workers = calloc(1, sizeof *self + (size_t)count * sizeof *self->threads);
    if (!self)
        return fv_fail_memory(err);
    self->mailbox = mailbox;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    STAILQ_INIT(&self->waiting);
    for (; self->count < count; self->count++)
        FV_TRY(fv_thread_start(&self->threads[self->count], "fovea-plan", run, self, err));
    return FOVEA_OK;
}

void fv_workers_close(fv_workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->count; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void fv_workers_start(fv_workers *workers, fv_work_item *work_item)
{
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, work_item, link);
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}
