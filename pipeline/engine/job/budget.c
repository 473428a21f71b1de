#include "pipeline/engine/job/budget.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    CACHE_SHARE = 4,       /* an idle engine keeps at most this fraction of the budget */
    SMALL_SLACK = 8 << 20, /* a buffer may be this much, or twice, larger than asked for */
};

struct fv_budget {
    pthread_mutex_t lock;
    size_t limit, reserved, cached; /* once trimmed, reserved + cached is within the limit */
    fv_buffer *cache;               /* most recently used first */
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

fv_budget *fv_budget_create(size_t limit)
{
    fv_budget *budget = malloc(sizeof *budget);
    if (budget)
        *budget = (fv_budget){.lock = PTHREAD_MUTEX_INITIALIZER, .limit = limit};
    return budget;
}

void fv_budget_destroy(fv_budget *budget)
{
    if (!budget)
        return;
    assert(!budget->reserved);
    unmap_buffers(budget->cache);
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
    fv_buffer *evicted = NULL;
    pthread_mutex_lock(&budget->lock);
    const size_t room = FV_MIN(budget->limit - budget->reserved, budget->limit / CACHE_SHARE);
    size_t kept = 0;
    for (fv_buffer **link = &budget->cache; budget->cached > room;) {
        fv_buffer *buffer = *link;
        if (kept + buffer->capacity <= room) {
            kept += buffer->capacity;
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        budget->cached -= buffer->capacity;
        buffer->next = evicted;
        evicted = buffer;
    }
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
    if (!buffer)
        fv_budget_release(budget, bytes);
    return buffer;
}

void fv_buffer_return(fv_budget *budget, fv_buffer *buffer)
{
    if (!buffer)
        return;
    pthread_mutex_lock(&budget->lock);
    budget->reserved -= buffer->capacity;
    budget->cached += buffer->capacity;
    buffer->next = budget->cache;
    budget->cache = buffer;
    pthread_mutex_unlock(&budget->lock);
    fv_budget_trim(budget);
}
