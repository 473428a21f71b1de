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
    int connection, memory;
    const unsigned char *data;
    size_t size;
    SLIST_ENTRY(fv_shared_region) link;
} fv_shared_region;

/* Null if the server's socket gives no region, as when it is on another host. The rest accept a null pool. */
fv_region_pool *fv_region_pool_open(const char *socket);
/* Regions that are taken stay valid, and the last of them frees the pool. */
void fv_region_pool_close(fv_region_pool *pool);
/* The region that was used last, or a new one, or null if none can be had now. */
fv_shared_region *fv_region_pool_take(fv_region_pool *pool);
/* Discards the idle regions, and asks for no new one for a while. */
void fv_region_pool_clear(fv_region_pool *pool);

/* For a region that the server will not write again. These two accept null. */
void fv_shared_region_give(fv_shared_region *region);
/* For one that it may still write, or has refused. */
void fv_shared_region_discard(fv_shared_region *region);

/* Maps the region's first `size` bytes, if they are not mapped already. */
bool fv_shared_region_map(fv_shared_region *region, size_t size);

#endif
