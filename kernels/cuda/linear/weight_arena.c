#include "kernels/cuda/linear/weight_arena.h"

#include <assert.h>
#include <stdlib.h>

#include "kernels/cuda/runtime/context.h"

enum { ALLOCATION_BYTES = 32 << 20, PAGE_BYTES = 2 << 20 };

typedef struct arena_allocation {
    char *data;
    size_t bytes, used;
    int pieces; /* that have not been given back */
    struct arena_allocation *next;
} arena_allocation;

struct fv_weight_arena {
    fv_backend *backend;
    arena_allocation *allocations;
};

fv_weight_arena *fv_weight_arena_create(fv_backend *b, fovea_error *err)
{
    fv_weight_arena *arena = fv_cuda_new(sizeof *arena, err);
    if (arena)
        arena->backend = b;
    return arena;
}

void fv_weight_arena_destroy(fv_weight_arena *arena)
{
    free(arena);
}

static arena_allocation *add_allocation(fv_weight_arena *arena, size_t piece, fovea_error *err)
{
    /* It holds a whole number of such pieces, since a tower asks for the same sizes again and again. */
    const size_t bytes = FV_ROUND_UP(piece * FV_MAX(ALLOCATION_BYTES / piece, 1), PAGE_BYTES);
    arena_allocation *added = fv_cuda_new(sizeof *added, err);
    char *data = added ? fv_cuda_alloc(arena->backend, FV_MEMORY_DEVICE, bytes, err) : NULL;
    if (!data) {
        free(added);
        return NULL;
    }
    *added = (arena_allocation){.data = data, .bytes = bytes, .next = arena->allocations};
    return arena->allocations = added;
}

void *fv_weight_arena_take(fv_weight_arena *arena, size_t bytes, fovea_error *err)
{
    assert(bytes);
    bytes = FV_ROUND_UP(bytes, FV_CUDA_ALIGNMENT);
    arena_allocation *tightest = NULL;
    for (arena_allocation *a = arena->allocations; a; a = a->next) {
        const size_t room = a->bytes - a->used;
        if (room >= bytes && (!tightest || room < tightest->bytes - tightest->used))
            tightest = a;
    }
    if (!tightest && !(tightest = add_allocation(arena, bytes, err)))
        return NULL;
    tightest->pieces++;
    tightest->used += bytes;
    return tightest->data + tightest->used - bytes;
}

void fv_weight_arena_give_back(fv_weight_arena *arena, void *piece)
{
    for (arena_allocation **link = &arena->allocations, *a; (a = *link); link = &a->next) {
        if ((uintptr_t)piece - (uintptr_t)a->data < a->bytes && --a->pieces == 0) {
            *link = a->next;
            cudaFree(a->data);
            free(a);
            return;
        }
    }
}
