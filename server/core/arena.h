/* Memory for the arrays of replies. Faulting in fresh pages costs more than sending them does. So buffers are
 * cut from one reservation, always at the lowest address where they fit, and replies of every size keep using
 * the same pages. */
#ifndef FV_SERVER_CORE_ARENA_H
#define FV_SERVER_CORE_ARENA_H

#include <sys/queue.h>

#include "base/error.h"

typedef struct fv_arena fv_arena;

typedef struct fv_reply_buffer {
    unsigned char *data;
    size_t bytes; /* of the arena; 0 if the buffer lies on the heap */
    LIST_ENTRY(fv_reply_buffer) link;
} fv_reply_buffer;

/* Reserves `size` bytes of address space. The caller closes *arena even after a failure. */
fovea_status fv_arena_open(size_t size, fv_arena **arena, fovea_error *err);
/* Accepts null. */
void fv_arena_close(fv_arena *arena);
/* Brings the first `bytes` into memory for good. Call it before any buffer is taken. */
void fv_arena_warm(fv_arena *arena, size_t bytes);

/* False if memory ran out. *buffer joins a list, so it must not move until it is given back. */
bool fv_arena_take(fv_arena *arena, fv_reply_buffer *buffer, size_t bytes);
/* Accepts a zeroed buffer. */
void fv_arena_give(fv_reply_buffer *buffer);

/* Returns to the system the pages that no buffer has used since the last call. */
void fv_arena_trim(fv_arena *arena);

#endif
