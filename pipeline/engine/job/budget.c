#include "pipeline/engine/job/budget.h"

#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
    CACHE_SHARE = 4,       /* the cache holds at most this fraction of the budget */
    SMALL_SLACK = 8 << 20, /* a buffer may be this much, or twice, larger than asked for */
    IDLE_MS = 3000,        /* a buffer that lies in the cache for this long goes back to the system, */
    WARM_BYTES = 16 << 20, /* except for this much, so that an ordinary picture after a pause is no slower */
};

struct fv_budget {
    pthread_mutex_t lock;
    size_t limit, reserved, cached; /* once trimmed, reserved + cached is within the limit */
    fv_buffer *cache;               /* most recently used first */

    pthread_t sweeper;
    pthread_cond_t changed; /* the cache has grown past WARM_BYTES, or `closing` is set */
    bool closing;
};

/* Mapped, since malloc would keep freed pictures in each thread's arena, outside the budget. */
static fv_buffer *map_buffer(size_t bytes)
{
    fv_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return NULL;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
        free(buffer);
        return NULL;
    }
    madvise(data, bytes, MADV_HUGEPAGE);
    *buffer = (fv_buffer){.data = data, .capacity = bytes};
    return buffer;
}

static void unmap_buffers(fv_buffer *buffer)
{
    while (buffer) {
        fv_buffer *next = buffer->next;
        munmap(buffer->data, buffer->capacity);
        free(buffer);
        buffer = next;
    }
}

/* With the lock held, takes buffers out of the cache, and returns them to be unmapped. It keeps the most
 * recently used that fit in `room`, and any that were returned at `since_ms` or later. */
static fv_buffer *evict(fv_budget *budget, size_t room, double since_ms)
{
    fv_buffer *evicted = NULL;
    size_t kept = 0;
    for (fv_buffer **link = &budget->cache; *link && budget->cached > room;) {
        fv_buffer *buffer = *link;
        if (buffer->returned_ms >= since_ms || kept + buffer->capacity <= room) {
            kept += buffer->capacity;
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        budget->cached -= buffer->capacity;
        buffer->next = evicted;
        evicted = buffer;
    }
    return evicted;
}

/* An idle engine calls nothing here, so the budget has a thread of its own to notice the time. */
static void *sweep(void *context)
{
    fv_budget *budget = context;
    pthread_mutex_lock(&budget->lock);
    while (!budget->closing) {
        if (budget->cached <= WARM_BYTES) {
            pthread_cond_wait(&budget->changed, &budget->lock);
            continue;
        }
        const struct timespec in_a_second = fv_timespec(fv_now_ms() + 1000);
        pthread_cond_clockwait(&budget->changed, &budget->lock, CLOCK_MONOTONIC, &in_a_second);
        fv_buffer *idle = evict(budget, WARM_BYTES, fv_now_ms() - IDLE_MS);
        pthread_mutex_unlock(&budget->lock);
        unmap_buffers(idle);
        pthread_mutex_lock(&budget->lock);
    }
    pthread_mutex_unlock(&budget->lock);
    return NULL;
}

fv_budget *fv_budget_create(size_t limit)
{
    fv_budget *budget = malloc(sizeof *budget);
    if (!budget)
        return NULL;
    *budget =
        (fv_budget){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .limit = limit};
    if (fv_thread_start(&budget->sweeper, "fovea-sweep", sweep, budget, NULL) == FOVEA_OK)
        return budget;
    free(budget);
    return NULL;
}

void fv_budget_destroy(fv_budget *budget)
{
    if (!budget)
        return;
    pthread_mutex_lock(&budget->lock);
    assert(!budget->reserved);
    budget->closing = true;
    pthread_cond_signal(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
    pthread_join(budget->sweeper, NULL);
    unmap_buffers(budget->cache);
    pthread_cond_destroy(&budget->changed);
    pthread_mutex_destroy(&budget->lock);
    free(budget);
}

bool fv_budget_reserve(fv_budget *budget, size_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    const bool fits = bytes <= budget->limit - budget->reserved;
    if (fits)
        budget->reserved += bytes;
    pthread_mutex_unlock(&budget->lock);
    return fits;
}

void fv_budget_release(fv_budget *budget, size_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    assert(bytes <= budget->reserved);
    budget->reserved -= bytes;
    pthread_mutex_unlock(&budget->lock);
}

size_t fv_budget_limit(const fv_budget *budget)
{
    return budget->limit;
}

size_t fv_budget_reserved(fv_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    const size_t reserved = budget->reserved;
    pthread_mutex_unlock(&budget->lock);
    return reserved;
}

size_t fv_budget_cached(fv_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    const size_t cached = budget->cached;
    pthread_mutex_unlock(&budget->lock);
    return cached;
}

void fv_budget_trim(fv_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    const size_t room = FV_MIN(budget->limit - budget->reserved, budget->limit / CACHE_SHARE);
    fv_buffer *evicted = evict(budget, room, INFINITY);
    pthread_mutex_unlock(&budget->lock);
    unmap_buffers(evicted);
}

/* The smallest cached buffer that will do. Its surplus joins the reservation. */
static fv_buffer *reuse(fv_budget *budget, size_t bytes)
{
    const size_t slack = FV_MIN(FV_MAX(bytes, (size_t)SMALL_SLACK), budget->limit - budget->reserved);
    fv_buffer **best = NULL;
    for (fv_buffer **link = &budget->cache; *link; link = &(*link)->next) {
        const size_t capacity = (*link)->capacity;
        if (capacity >= bytes && capacity - bytes <= slack && (!best || capacity < (*best)->capacity))
            best = link;
    }
    if (!best)
        return NULL;
    fv_buffer *buffer = *best;
    *best = buffer->next;
    budget->cached -= buffer->capacity;
    budget->reserved += buffer->capacity - bytes;
    return buffer;
}

fv_buffer *fv_buffer_take(fv_budget *budget, size_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    fv_buffer *buffer = reuse(budget, bytes);
    pthread_mutex_unlock(&budget->lock);
    if (!buffer)
        buffer = map_buffer(bytes);
    if (buffer)
        buffer->holders = 1;
    else
        fv_budget_release(budget, bytes);
    return buffer;
}

void fv_buffer_share(fv_buffer *buffer)
{
    buffer->holders++;
}

void fv_buffer_return(fv_budget *budget, fv_buffer *buffer)
{
    if (!buffer || --buffer->holders)
        return;
    buffer->returned_ms = fv_now_ms();
    pthread_mutex_lock(&budget->lock);
    if (budget->cached <= WARM_BYTES && budget->cached + buffer->capacity > WARM_BYTES)
        pthread_cond_signal(&budget->changed);
    budget->reserved -= buffer->capacity;
    budget->cached += buffer->capacity;
    buffer->next = budget->cache;
    budget->cache = buffer;
    pthread_mutex_unlock(&budget->lock);
    fv_budget_trim(budget);
}
