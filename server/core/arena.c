#include "server/core/arena.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Small blocks come from malloc, which reuses them well. That keeps the list of blocks short. */
enum { SMALL = 64 << 10, ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

fovea_status fv_arena_open(fv_arena *arena, size_t size, fovea_error *err)
{
    size = FV_ROUND_UP(size, HUGE_PAGE);
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return fv_fail(err, FOVEA_INTERNAL, "cannot reserve %zu bytes for replies: %s; lower queue_bytes",
                       size, strerror(errno));
    madvise(base, size, MADV_HUGEPAGE);
    *arena = (fv_arena){.base = base, .size = size};
    return FOVEA_OK;
}

void fv_arena_close(fv_arena *arena)
{
    if (arena->base)
        munmap(arena->base, arena->size);
}

void fv_arena_warm(fv_arena *arena, size_t bytes)
{
    arena->kept = FV_MIN(bytes, arena->size);
    memset(arena->base, 0, arena->kept);
}

bool fv_arena_take(fv_arena *arena, fv_block *block, size_t bytes)
{
    bytes = FV_ROUND_UP(FV_MAX(bytes, 1), ALIGNMENT);
    if (bytes < SMALL) {
        *block = (fv_block){.data = aligned_alloc(ALIGNMENT, bytes), .bytes = bytes};
        return block->data != NULL;
    }

    unsigned char *gap = arena->base;
    fv_block *before = NULL;
    for (fv_block *next = LIST_FIRST(&arena->blocks); next && (size_t)(next->data - gap) < bytes;
         next = LIST_NEXT(next, link)) {
        before = next;
        gap = next->data + next->bytes;
    }
    const size_t offset = (size_t)(gap - arena->base);
    if (bytes > arena->size - offset)
        return false;

    *block = (fv_block){.data = gap, .bytes = bytes};
    if (before)
        LIST_INSERT_AFTER(before, block, link);
    else
        LIST_INSERT_HEAD(&arena->blocks, block, link);
    arena->recent = FV_MAX(arena->recent, offset + bytes);
    arena->touched = FV_MAX(arena->touched, arena->recent);
    return true;
}

void fv_arena_give(fv_block *block)
{
    if (block->bytes < SMALL)
        free(block->data);
    else
        LIST_REMOVE(block, link);
    *block = (fv_block){0};
}

void fv_arena_trim(fv_arena *arena)
{
    const size_t needed = FV_ROUND_UP(FV_MAX(arena->recent, arena->kept), HUGE_PAGE);
    if (arena->touched > needed) {
        madvise(arena->base + needed, FV_ROUND_UP(arena->touched, HUGE_PAGE) - needed, MADV_DONTNEED);
        arena->touched = needed;
    }
    arena->recent = 0;
    for (const fv_block *block = LIST_FIRST(&arena->blocks); block; block = LIST_NEXT(block, link))
        arena->recent = (size_t)(block->data - arena->base) + block->bytes;
}
