/* The host memory that decoding may use, and a cache of buffers within it: the page faults of a fresh buffer
 * can cost more than filling it. Buffers that lie unused for a few seconds are freed. Any thread may call. */
#ifndef FV_PIPELINE_ENGINE_JOB_BUDGET_H
#define FV_PIPELINE_ENGINE_JOB_BUDGET_H

#include <stdatomic.h>

#include "base/common.h"

typedef struct fv_budget fv_budget;

typedef struct fv_buffer {
    uint8_t *data;
    size_t capacity;
    atomic_int holders;
    struct fv_buffer *next; /* in the cache */
    double returned_ms;     /* when it went there */
} fv_buffer;

/* Null if memory ran out. */
fv_budget *fv_budget_create(size_t limit);
/* Nothing may be reserved. Accepts null. */
void fv_budget_destroy(fv_budget *budget);
size_t fv_budget_limit(const fv_budget *budget);
size_t fv_budget_reserved(fv_budget *budget);
size_t fv_budget_cached(fv_budget *budget);

/* Fails, and changes nothing, if the bytes are not free. */
bool fv_budget_reserve(fv_budget *budget, size_t bytes);
void fv_budget_release(fv_budget *budget, size_t bytes);

/* Makes a buffer of `bytes` that the caller reserved. If memory runs out, releases them and gives null. */
fv_buffer *fv_buffer_take(fv_budget *budget, size_t bytes);
/* Adds a holder, who returns it too. */
void fv_buffer_share(fv_buffer *buffer);
/* Releases the buffer and its reservation, unless it has another holder. Accepts null. */
void fv_buffer_return(fv_budget *budget, fv_buffer *buffer);

/* Frees cached buffers until they fit beside the reservations. Call it before using reserved memory. */
void fv_budget_trim(fv_budget *budget);

#endif
