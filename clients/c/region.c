#include "clients/c/region.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum { MAX_REGIONS = 128, PAUSE_MS = 1000, GRANT_TIMEOUT_S = 1 };

struct fv_region_pool {
    size_t count; /* of its regions, idle or taken */
    bool closed;
    double resume_ms; /* no new region is asked for until then */
    SLIST_HEAD(, fv_shared_region) idle;
    char socket[];
};

static bool obtain(fv_shared_region *region, const char *socket_name)
{
    const struct timeval timeout = {.tv_sec = GRANT_TIMEOUT_S};
    struct sockaddr_un address;
    const socklen_t length = fv_unix_address(&address, socket_name);
    const int fd = region->connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
        connect(fd, (struct sockaddr *)&address, length) != 0)
        return false;
    region->memory = fv_grant_receive(fd, region->name);
    /* Unless the memory is sealed, the server could shrink it under our mapping. */
    const int seals = region->memory >= 0 ? fcntl(region->memory, F_GET_SEALS) : -1;
    return seals >= 0 && (seals & F_SEAL_SHRINK);
}

static void destroy(fv_shared_region *region)
{
    if (region->data)
        munmap((void *)region->data, region->size);
    if (region->memory >= 0)
        close(region->memory);
    if (region->connection >= 0)
        close(region->connection);
    region->pool->count--;
    free(region);
}

fv_region_pool *fv_region_pool_open(const char *socket)
{
    fv_region_pool *pool = socket ? calloc(1, sizeof *pool + strlen(socket) + 1) : NULL;
    if (!pool)
        return NULL;
    memcpy(pool->socket, socket, strlen(socket) + 1);
    fv_shared_region *first = fv_region_pool_take(pool);
    if (!first) {
        free(pool);
        return NULL;
    }
    SLIST_INSERT_HEAD(&pool->idle, first, link);
    return pool;
}

void fv_region_pool_close(fv_region_pool *pool)
{
    if (!pool)
        return;
    fv_region_pool_clear(pool);
    pool->closed = true;
    if (!pool->count)
        free(pool);
}

fv_shared_region *fv_region_pool_take(fv_region_pool *pool)
{
    if (!pool)
        return NULL;
    fv_shared_region *region = SLIST_FIRST(&pool->idle);
    if (region) {
        SLIST_REMOVE_HEAD(&pool->idle, link);
        return region;
    }
    if (pool->count == MAX_REGIONS || fv_now_ms() < pool->resume_ms || !(region = malloc(sizeof *region)))
        return NULL;
    *region = (fv_shared_region){.pool = pool, .connection = -1, .memory = -1};
    pool->count++;
    if (obtain(region, pool->socket))
        return region;
    destroy(region);
    pool->resume_ms = fv_now_ms() + PAUSE_MS;
    return NULL;
}

void fv_region_pool_clear(fv_region_pool *pool)
{
    if (!pool)
        return;
    while (!SLIST_EMPTY(&pool->idle))
        destroy(fv_region_pool_take(pool));
    pool->resume_ms = fv_now_ms() + PAUSE_MS;
}

void fv_shared_region_give(fv_shared_region *region)
{
    if (region && !region->pool->closed)
        SLIST_INSERT_HEAD(&region->pool->idle, region, link);
    else
        fv_shared_region_discard(region);
}

void fv_shared_region_discard(fv_shared_region *region)
{
    if (!region)
        return;
    fv_region_pool *pool = region->pool;
    destroy(region);
    if (pool->closed && !pool->count)
        free(pool);
}

bool fv_shared_region_map(fv_shared_region *region, size_t size)
{
    if (size <= region->size)
        return true;
    struct stat file;
    if (fstat(region->memory, &file) != 0 || size > (size_t)file.st_size)
        return false;
    const void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, region->memory, 0);
    if (data == MAP_FAILED)
        return false;
    if (region->data)
        munmap((void *)region->data, region->size);
    region->data = data;
    region->size = size;
    return true;
}
