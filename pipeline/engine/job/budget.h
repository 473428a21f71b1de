/* The host memory that decoding may use, and a cache of buffers within it: the page faults of a fresh buffer
 * can cost more than filling it. Any thread may call. */
#ifndef FV_PIPELINE_ENGINE_JOB_BUDGET_H
#define FV_PIPELINE_ENGINE_JOB_BUDGET_H

#include <pthread.h>

#include "base/common.h"

typedef struct fv_buffer {
    uint8_t *data;
    size_t capacity;
    struct fv_buffer *next; /* in the cache */
} fv_buffer;

typedef struct fv_budget {
    pthread_mutex_t lock;
    size_t limit, reserved, cached; /* reserved + cached stays within the limit */
    fv_buffer *cache;               /* most recently used first */
} fv_budget;

/* A budget begins with its lock and its limit set, and the rest zero. */
void fv_budget_destroy(fv_budget *budget);

/* Fails, and changes nothing, if the bytes are not free. */
bool fv_budget_reserve(fv_budget *budget, size_t bytes);
void fv_budget_release(fv_budget *budget, size_t bytes);
size_t fv_budget_reserved(fv_budget *budget);

/* Turns `bytes` of the caller's reservation into a buffer. If memory runs out, releases them and gives null.
 */
fv_buffer *fv_buffer_take(fv_budget *budget, size_t bytes);
/* Releases the buffer and its reservation. Accepts null. */
void fv_buffer_return(fv_budget *budget, fv_buffer *buffer);

/* Frees the cached buffers that reservations have displaced. Call it before using reserved memory. */
void fv_budget_trim(fv_budget *budget);

#endif
