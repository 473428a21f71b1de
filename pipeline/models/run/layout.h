/* Divides one allocation into aligned arrays. */
#ifndef FV_PIPELINE_MODELS_RUN_LAYOUT_H
#define FV_PIPELINE_MODELS_RUN_LAYOUT_H

#include "base/common.h"

/* A function that takes arrays from a layout is called twice: with a null `base` to count the bytes, and then
 * with memory of that size to find the addresses. */
typedef struct fv_layout {
    char *base;
    size_t bytes; /* taken so far */
} fv_layout;

enum { FV_LAYOUT_ALIGNMENT = 256 };

static inline void *fv_layout_take(fv_layout *layout, size_t count, size_t element_bytes)
{
    void *array = layout->base ? layout->base + layout->bytes : NULL;
    layout->bytes += FV_ROUND_UP(count * element_bytes, FV_LAYOUT_ALIGNMENT);
    return array;
}

/* The most that one pass through the tower holds. */
typedef struct fv_pass_capacity {
    int rows, segments;
} fv_pass_capacity;

#endif
