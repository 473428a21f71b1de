/* A client's side of shared memory: regions that each hold one reply at a time. */
#ifndef FV_CLIENTS_C_REGION_H
#define FV_CLIENTS_C_REGION_H

#include <sys/queue.h>

#include "protocol/grant.h"

/* The regions of one connection to one server. */
typedef struct fv_region_pool fv_region_pool;

typedef struct fv_shared_region {
    fv_region_pool *pool;
    char name[FV_REGION_NAME_LENGTH + 1];
    int connection; /* the server reclaims the region when this closes */
    int memory;
    const unsigned char *data;
    size_t size;
    SLIST_ENTRY(fv_shared_region) link;
} fv_shared_region;

/* Returns null if `socket` is null or grants no region, as when the server is on another host. The other
 * functions accept a null pool. */
fv_region_pool *fv_region_pool_open(const char *socket);
/* Regions that are taken stay valid, and the last of them frees the pool. */
void fv_region_pool_close(fv_region_pool *pool);
/* Returns the most recently used idle region, or else a new one, or null if none can be had now. */
fv_shared_region *fv_region_pool_take(fv_region_pool *pool);
/* Discards the idle regions, and asks for no new one for a while. */
void fv_region_pool_clear(fv_region_pool *pool);

/* Returns a region to its pool. The server must have finished writing it. Accepts null. */
void fv_shared_region_give(fv_shared_region *region);
/* Closes a region that the server may still write, or has refused. Accepts null. */
void fv_shared_region_discard(fv_shared_region *region);

/* Maps the region's first `size` bytes, if they are not mapped already. */
bool fv_shared_region_map(fv_shared_region *region, size_t size);

#endif
