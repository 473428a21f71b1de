#include "kernels/cuda/linear/scratch.h"

#include <assert.h>
#include <stdlib.h>

struct fv_scratch {
    fv_backend *backend;
    void *data[FV_SCRATCH_USES];
    size_t bytes[FV_SCRATCH_USES];
};

fv_scratch *fv_scratch_create(fv_cuda *cuda, fovea_error *err)
{
    fv_scratch *scratch = fv_cuda_new(sizeof *scratch, err);
    if (scratch)
        scratch->backend = &cuda->base;
    return scratch;
}

void fv_scratch_destroy(fv_scratch *scratch)
{
    for (int use = 0; scratch && use < FV_SCRATCH_USES; use++)
        fv_cuda_free(scratch->backend, FV_MEMORY_DEVICE, scratch->data[use]);
    free(scratch);
}

fovea_status fv_scratch_reserve(fv_scratch *scratch, fv_scratch_use use, size_t bytes, fovea_error *err)
{
    if (bytes <= scratch->bytes[use])
        return FOVEA_OK;
    fv_scratch_release(scratch, use);
    scratch->data[use] = fv_cuda_alloc(scratch->backend, FV_MEMORY_DEVICE, bytes, err);
    if (!scratch->data[use])
        return FOVEA_INTERNAL;
    scratch->bytes[use] = bytes;
    return FOVEA_OK;
}

void fv_scratch_release(fv_scratch *scratch, fv_scratch_use use)
{
    cudaFree(scratch->data[use]);
    scratch->data[use] = NULL;
    scratch->bytes[use] = 0;
}

void *fv_scratch_get(const fv_scratch *scratch, fv_scratch_use use, size_t bytes)
{
    assert(bytes <= scratch->bytes[use]);
    return scratch->data[use];
}

size_t fv_scratch_serving_bytes(const fv_scratch *scratch)
{
    size_t total = 0;
    for (int use = 0; use < FV_SCRATCH_USES; use++)
        total += use == FV_SCRATCH_UPLOAD ? 0 : scratch->bytes[use];
    return total;
}
