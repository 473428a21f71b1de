/* A batch's input, gathered in host memory and uploaded in one copy. */
#ifndef FV_PIPELINE_RESIZE_STAGING_H
#define FV_PIPELINE_RESIZE_STAGING_H

#include <assert.h>

#include "base/common.h"

enum { FV_STAGING_ALIGNMENT = 64 };

/* On a host back end, `host` and `device` are the same. */
typedef struct fv_staging {
    uint8_t *host, *device;
    size_t used, capacity;
} fv_staging;

typedef struct fv_staged {
    void *host, *device;
} fv_staged;

/* How much of the capacity fv_staging_take uses for `bytes`. */
static inline size_t fv_staging_size(size_t bytes)
{
    return FV_ROUND_UP(bytes, FV_STAGING_ALIGNMENT);
}

/* The caller must have checked that there is room. */
static inline fv_staged fv_staging_take(fv_staging *staging, size_t bytes)
{
    const size_t at = staging->used;
    staging->used += fv_staging_size(bytes);
    assert(staging->used <= staging->capacity);
    return (fv_staged){staging->host + at, staging->device + at};
}

#endif
