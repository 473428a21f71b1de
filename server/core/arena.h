/* Memory for replies. Fresh pages cost more than sending them does, so blocks are cut from one reservation,
 * always as low as they fit, and replies of every size keep using the same pages. */
#ifndef FV_SERVER_CORE_ARENA_H
#define FV_SERVER_CORE_ARENA_H

#include <sys/queue.h>

#include "base/error.h"

typedef struct fv_block {
    unsigned char *data;
    size_t bytes;
    LIST_ENTRY(fv_block) link;
} fv_block;

typedef struct fv_arena {
    unsigned char *base;
    size_t size;
    size_t kept, touched, recent; /* offsets: never trimmed; in memory; reached since the last trim */
    LIST_HEAD(, fv_block) blocks; /* by address */
} fv_arena;

/* Reserves `size` bytes of address space. */
fovea_status fv_arena_open(fv_arena *arena, size_t size, fovea_error *err);
/* Accepts a zeroed arena. */
void fv_arena_close(fv_arena *arena);
/* Brings the first `bytes` into memory for good, before any block is taken. */
void fv_arena_warm(fv_arena *arena, size_t bytes);

/* False if no gap is large enough now. The block must not move until it is given back. */
bool fv_arena_take(fv_arena *arena, fv_block *block, size_t bytes);
/* Accepts a zeroed block. */
void fv_arena_give(fv_block *block);

/* Returns to the system the pages that no block has used since the last call. */
void fv_arena_trim(fv_arena *arena);

#endif
