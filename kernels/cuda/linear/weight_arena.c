#include "kernels/cuda/linear/weight_arena.h"

#include <stdlib.h>

#include "kernels/cuda/ops.h"

enum { SLAB_BYTES = 32 << 20, PAGE_BYTES = 2 << 20 };

typedef struct fv_slab {
    char *data;
    size_t bytes, used;
    int pieces;
    struct fv_slab *next;
} fv_slab;

static fv_slab *add_slab(fv_cuda *cuda, size_t piece, fovea_error *err)
{
    /* A whole number of such pieces, since a tower asks for the same sizes again and again. */
    const size_t bytes = FV_ROUND_UP(piece * FV_MAX(SLAB_BYTES / piece, 1), PAGE_BYTES);
    fv_slab *slab = fv_cuda_new(sizeof *slab, err);
    char *data = slab ? fv_cuda_alloc(&cuda->base, FV_MEMORY_DEVICE, bytes, err) : NULL;
    if (!data) {
        free(slab);
        return NULL;
    }
    *slab = (fv_slab){.data = data, .bytes = bytes, .next = cuda->slabs};
    return cuda->slabs = slab;
}

void *fv_slab_take(fv_cuda *cuda, size_t bytes, fovea_error *err)
{
    bytes = FV_ROUND_UP(bytes, 256);
    fv_slab *tightest = NULL;
    for (fv_slab *slab = cuda->slabs; slab; slab = slab->next) {
        const size_t room = slab->bytes - slab->used;
        if (room >= bytes && (!tightest || room < tightest->bytes - tightest->used))
            tightest = slab;
    }
    if (!tightest && !(tightest = add_slab(cuda, bytes, err)))
        return NULL;
    tightest->pieces++;
    tightest->used += bytes;
    return tightest->data + tightest->used - bytes;
}

void fv_slab_give_back(fv_cuda *cuda, void *piece)
{
    for (fv_slab **link = &cuda->slabs, *slab; (slab = *link); link = &slab->next) {
        if ((uintptr_t)piece - (uintptr_t)slab->data < slab->bytes && --slab->pieces == 0) {
            *link = slab->next;
            cudaFree(slab->data);
            free(slab);
            return;
        }
    }
}
