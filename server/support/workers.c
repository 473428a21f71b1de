#include "server/support/workers.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/thread.h"

typedef struct worker_thread {
    fv_workers *all;
    pthread_t thread;
    bool busy;
    int priority; /* of its work */
} worker_thread;

struct fv_workers {
    fv_mailbox *mailbox;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(work_list, fv_work_item) waiting;
    bool closing;
    int most_busy, count;
    worker_thread each[];
};

static void unqueue(fv_workers *workers, fv_work_item *work_item)
{
    TAILQ_REMOVE(&workers->waiting, work_item, link);
    work_item->waiting = false;
}

/* The first item, if it may begin now. */
static fv_work_item *next_item(const fv_workers *workers)
{
    fv_work_item *first = TAILQ_FIRST(&workers->waiting);
    int rivals = 0;
    for (int i = 0; first && i <= workers->most_busy; i++)
        rivals += workers->each[i].busy && workers->each[i].priority >= first->priority;
    return rivals < workers->most_busy ? first : NULL;
}

static void *run(void *context)
{
    worker_thread *self = context;
    fv_workers *workers = self->all;
    pthread_mutex_lock(&workers->lock);
    while (!workers->closing) {
        fv_work_item *work_item = next_item(workers);
        if (!work_item) {
            pthread_cond_wait(&workers->changed, &workers->lock);
            continue;
        }
        unqueue(workers, work_item);
        self->busy = true;
        self->priority = work_item->priority;
        pthread_mutex_unlock(&workers->lock);
        work_item->work(work_item->done.subject);
        fv_mailbox_post(workers->mailbox, &work_item->done);
        pthread_mutex_lock(&workers->lock);
        self->busy = false;
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

fovea_status fv_workers_open(const char *name, int count, fv_mailbox *mailbox, fv_workers **workers,
                             fovea_error *err)
{
    fv_workers *self = *workers = calloc(1, sizeof *self + ((size_t)count + 1) * sizeof *self->each);
    if (!self)
        return fv_fail_memory(err);
    self->mailbox = mailbox;
    self->most_busy = count;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    TAILQ_INIT(&self->waiting);
    for (; self->count <= count; self->count++) {
        worker_thread *next = &self->each[self->count];
        next->all = self;
        FV_TRY(fv_thread_start(&next->thread, name, run, next, err));
    }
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
        pthread_join(workers->each[i].thread, NULL);
    while (!TAILQ_EMPTY(&workers->waiting))
        fv_workers_withdraw(workers, TAILQ_FIRST(&workers->waiting));
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void fv_workers_start(fv_workers *workers, fv_work_item *work_item)
{
    pthread_mutex_lock(&workers->lock);
    fv_work_item *ahead = TAILQ_LAST(&workers->waiting, work_list);
    while (ahead && ahead->priority < work_item->priority)
        ahead = TAILQ_PREV(ahead, work_list, link);
    if (ahead)
        TAILQ_INSERT_AFTER(&workers->waiting, ahead, work_item, link);
    else
        TAILQ_INSERT_HEAD(&workers->waiting, work_item, link);
    work_item->waiting = true;
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

void fv_workers_withdraw(fv_workers *workers, fv_work_item *work_item)
{
    pthread_mutex_lock(&workers->lock);
    const bool waiting = work_item->waiting;
    if (waiting)
        unqueue(workers, work_item);
    pthread_mutex_unlock(&workers->lock);
    if (waiting)
        fv_mailbox_post(workers->mailbox, &work_item->done);
}
