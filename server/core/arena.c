#include "server/core/arena.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Small buffers come from malloc, which reuses them well. That keeps the list of buffers short. */
enum { SMALL = 64 << 10, ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

struct fv_arena {
    unsigned char *base;
    size_t size;
    size_t kept;    /* the pages below this offset are never trimmed */
    size_t touched; /* those below this one may be in memory */
    size_t recent;  /* the highest offset that a buffer has reached since the last trim */
    LIST_HEAD(, fv_reply_buffer) buffers; /* in order of address */
};

fovea_status fv_arena_open(size_t size, fv_arena **arena, fovea_error *err)
{
    fv_arena *self = *arena = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    size = FV_ROUND_UP(size, HUGE_PAGE);
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return fv_fail(err, FOVEA_INTERNAL, "cannot reserve %zu bytes for replies: %s; lower queue_bytes",
                       size, strerror(errno));
    madvise(base, size, MADV_HUGEPAGE);
    *self = (fv_arena){.base = base, .size = size};
    return FOVEA_OK;
}

void fv_arena_close(fv_arena *arena)
{
    if (arena && arena->base)
        munmap(arena->base, arena->size);
    free(arena);
}

void fv_arena_warm(fv_arena *arena, size_t bytes)
{
    arena->kept = FV_MIN(bytes, arena->size);
    memset(arena->base, 0, arena->kept);
}

static bool take_from_heap(fv_reply_buffer *buffer, size_t bytes)
{
    *buffer = (fv_reply_buffer){.data = aligned_alloc(ALIGNMENT, bytes)};
    return buffer->data != NULL;
}

/* Returns about `bytes` of the pages between buffers to the system. */
static void release_gaps(fv_arena *arena, size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t from = 0, released = 0;
    for (const fv_reply_buffer *next = LIST_FIRST(&arena->buffers); next && released < bytes;
         next = LIST_NEXT(next, link)) {
        const size_t offset = (size_t)(next->data - arena->base), to = offset / page * page;
        if (from < to && madvise(arena->base + from, to - from, MADV_DONTNEED) == 0)
            released += to - from;
        from = FV_ROUND_UP(offset + next->bytes, page);
    }
}

bool fv_arena_take(fv_arena *arena, fv_reply_buffer *buffer, size_t bytes)
{
    bytes = FV_ROUND_UP(FV_MAX(bytes, 1), ALIGNMENT);
    if (bytes < SMALL)
        return take_from_heap(buffer, bytes);

    unsigned char *gap = arena->base;
    fv_reply_buffer *before = NULL;
    for (fv_reply_buffer *next = LIST_FIRST(&arena->buffers); next && (size_t)(next->data - gap) < bytes;
         next = LIST_NEXT(next, link)) {
        before = next;
        gap = next->data + next->bytes;
    }
    const size_t offset = (size_t)(gap - arena->base);
    if (bytes > arena->size - offset) {
        /* Small buffers can be so scattered that a large one would never find a gap. */
        release_gaps(arena, bytes);
        return take_from_heap(buffer, bytes);
    }

    *buffer = (fv_reply_buffer){.data = gap, .bytes = bytes};
    if (before)
        LIST_INSERT_AFTER(before, buffer, link);
    else
        LIST_INSERT_HEAD(&arena->buffers, buffer, link);
    arena->recent = FV_MAX(arena->recent, offset + bytes);
    arena->touched = FV_MAX(arena->touched, arena->recent);
    return true;
}

void fv_arena_give(fv_reply_buffer *buffer)
{
    if (!buffer->bytes)
        free(buffer->data);
    else
        LIST_REMOVE(buffer, link);
    *buffer = (fv_reply_buffer){0};
}

void fv_arena_trim(fv_arena *arena)
{
    const size_t needed = FV_ROUND_UP(FV_MAX(arena->recent, arena->kept), HUGE_PAGE);
    if (arena->touched > needed) {
        madvise(arena->base + needed, FV_ROUND_UP(arena->touched, HUGE_PAGE) - needed, MADV_DONTNEED);
        arena->touched = needed;
    }
    arena->recent = 0;
    for (const fv_reply_buffer *buffer = LIST_FIRST(&arena->buffers); buffer;
         buffer = LIST_NEXT(buffer, link))
        arena->recent = (size_t)(buffer->data - arena->base) + buffer->bytes;
}
