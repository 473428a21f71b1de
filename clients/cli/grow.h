#ifndef FV_CLI_GROW_H
#define FV_CLI_GROW_H

#include <stdlib.h>

#include "base/common.h"

/* Returns the array, with room for an element after the first `count`. If memory ran out it returns null, and
 * the array stays. The capacity is the next power of two, so it need not be kept. */
static inline void *fv_grow(void *array, size_t count, size_t element_bytes)
{
    return count & (count - 1) ? array : reallocarray(array, FV_MAX(2 * count, 1), element_bytes);
}

#endif
