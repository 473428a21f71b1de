/* Threads claim tasks from one counter, and a loop ends when its tasks have, not when every thread has
 * reported. So a thread that is asleep, or has lost its core, holds nobody up unless it holds a task. */
#include "base/pool.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* A thread that sleeps between two of a model's operations wakes too late for the next, and another then does
 * its share as well. So it spins for as long as the slowest task may take, but soon starts to yield its core
 * to other threads. */
static const double YIELD_AFTER_MS = 0.05, SLEEP_AFTER_MS = 3;

enum { CACHE_LINE = 64 };

/* A number that threads wait on, spinning and then sleeping, until it is positive. */
typedef struct latch {
    _Alignas(CACHE_LINE) atomic_int value;
    _Alignas(CACHE_LINE) atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t opened;
} latch;

struct fv_pool {
    latch unclaimed; /* tasks nobody has started; overshoots below zero */
    latch finished;  /* climbs from 1 - count, so the last task opens it */
    /* The current loop. It cannot change while a claimed task is unfinished. */
    fv_pool_fn *task;
    void *context;
    int count;

    pthread_mutex_t caller_lock;
    atomic_bool closing;
    atomic_int workers_named;
    int threads;
    pthread_t workers[];
};

static void latch_init(latch *l)
{
    pthread_mutex_init(&l->lock, NULL);
    pthread_cond_init(&l->opened, NULL);
}

static void latch_destroy(latch *l)
{
    pthread_mutex_destroy(&l->lock);
    pthread_cond_destroy(&l->opened);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool latch_spin(latch *l)
{
    for (double start = 0;;) {
        for (int i = 0; i < 64; i++, relax())
            if (l->value > 0)
                return true;
        const double now = fv_now_ms();
        if (start == 0)
            start = now;
        else if (now - start > SLEEP_AFTER_MS)
            return false;
        else if (now - start > YIELD_AFTER_MS)
            sched_yield();
    }
}

static void latch_wait(latch *l)
{
    if (latch_spin(l))
        return;
    pthread_mutex_lock(&l->lock);
    l->sleepers++;
    while (l->value <= 0)
        pthread_cond_wait(&l->opened, &l->lock);
    l->sleepers--;
    pthread_mutex_unlock(&l->lock);
}

/* Call after raising the value. */
static void latch_wake(latch *l)
{
    if (l->sleepers == 0)
        return;
    pthread_mutex_lock(&l->lock);
    pthread_cond_broadcast(&l->opened);
    pthread_mutex_unlock(&l->lock);
}

static void run_tasks(fv_pool *pool, int worker)
{
    int done = 0;
    for (int left; (left = pool->unclaimed.value--) > 0 && !pool->closing; done++)
        pool->task(pool->context, pool->count - left, worker);
    if (done && atomic_fetch_add(&pool->finished.value, done) + done > 0)
        latch_wake(&pool->finished);
}

static void *work(void *argument)
{
    fv_pool *pool = argument;
    const int worker = ++pool->workers_named;
    pthread_setname_np(pthread_self(), "fovea-pool");
    while (!pool->closing) {
        latch_wait(&pool->unclaimed);
        run_tasks(pool, worker);
    }
    return NULL;
}

void fv_pool_run(fv_pool *pool, int count, fv_pool_fn *task, void *context)
{
    pthread_mutex_lock(&pool->caller_lock);
    if (count <= 1 || pool->threads == 1) {
        for (int i = 0; i < count; i++)
            task(context, i, 0);
    } else {
        pool->task = task;
        pool->context = context;
        pool->count = count;
        pool->finished.value = 1 - count;
        pool->unclaimed.value = count;
        latch_wake(&pool->unclaimed);
        run_tasks(pool, 0);
        latch_wait(&pool->finished);
    }
    pthread_mutex_unlock(&pool->caller_lock);
}

fv_pool *fv_pool_create(int threads, fovea_error *err)
{
    if (threads <= 0)
        threads = fv_usable_cores();
    const size_t bytes = FV_ROUND_UP(sizeof(fv_pool) + (size_t)threads * sizeof(pthread_t), CACHE_LINE);
    fv_pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (!pool) {
        (void)fv_fail_memory(err);
        return NULL;
    }
    memset(pool, 0, bytes);
    latch_init(&pool->unclaimed);
    latch_init(&pool->finished);
    pthread_mutex_init(&pool->caller_lock, NULL);
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        const int failure = pthread_create(&pool->workers[pool->threads], NULL, work, pool);
        if (failure) {
            fv_error_set(err, FOVEA_INTERNAL, "cannot start thread %d of %d: %s", pool->threads + 1, threads,
                         strerror(failure));
            fv_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void fv_pool_destroy(fv_pool *pool)
{
    if (!pool)
        return;
    pool->closing = true;
    pool->unclaimed.value = INT_MAX;
    latch_wake(&pool->unclaimed);
    for (int i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i], NULL);
    latch_destroy(&pool->unclaimed);
    latch_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->caller_lock);
    free(pool);
}

int fv_pool_threads(const fv_pool *pool)
{
    return pool->threads;
}
