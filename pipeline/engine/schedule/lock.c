#include "pipeline/engine/schedule/lock.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"

struct fv_lock {
    pthread_mutex_t mutex;
    pthread_cond_t conditions[FV_CONDITION_COUNT];
    bool stopping;
};

fv_lock *fv_lock_create(void)
{
    fv_lock *lock = malloc(sizeof *lock);
    if (!lock)
        return NULL;
    *lock = (fv_lock){.mutex = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < FV_CONDITION_COUNT; i++)
        pthread_cond_init(&lock->conditions[i], NULL);
    return lock;
}

void fv_lock_destroy(fv_lock *lock)
{
    if (!lock)
        return;
    for (int i = 0; i < FV_CONDITION_COUNT; i++)
        pthread_cond_destroy(&lock->conditions[i]);
    pthread_mutex_destroy(&lock->mutex);
    free(lock);
}

void fv_lock_acquire(fv_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

void fv_lock_release(fv_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

void fv_lock_wait(fv_lock *lock, fv_condition condition)
{
    pthread_cond_wait(&lock->conditions[condition], &lock->mutex);
}

void fv_lock_wait_until(fv_lock *lock, fv_condition condition, double ms)
{
    if (ms - fv_now_ms() > 1e9) {
        fv_lock_wait(lock, condition);
        return;
    }
    const struct timespec until = {(time_t)(ms / 1e3), (long)(fmod(ms, 1e3) * 1e6)};
    pthread_cond_clockwait(&lock->conditions[condition], &lock->mutex, CLOCK_MONOTONIC, &until);
}

void fv_lock_signal(fv_lock *lock, fv_condition condition)
{
    pthread_cond_signal(&lock->conditions[condition]);
}

void fv_lock_broadcast(fv_lock *lock, fv_condition condition)
{
    pthread_cond_broadcast(&lock->conditions[condition]);
}

void fv_lock_stop_threads(fv_lock *lock)
{
    lock->stopping = true;
    for (int i = 0; i < FV_CONDITION_COUNT; i++)
        pthread_cond_broadcast(&lock->conditions[i]);
}

bool fv_lock_is_stopping(const fv_lock *lock)
{
    return lock->stopping;
}
