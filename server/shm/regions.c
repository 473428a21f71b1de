#include "server/shm/regions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "protocol/grant.h"
#include "server/shm/memfile.h"
#include "server/support/address.h"

enum {
    GRANULE = 64 << 10, /* a multiple of every page size */
    SPARES = 3,
    REFILL_PAUSE_MS = 1000, /* so that making a spare does not slow the first requests of whoever took one */
    WORKER_BYTES = 512 << 10, /* less than this is not worth waking a worker for */
};

struct fv_region {
    char name[FV_REGION_NAME_LENGTH + 1]; /* random, and told only to its client */
    int connection;                       /* -1 once the client has left */
    fv_regions *owner;
    fv_memfile memory;
    bool claimed;
    bool populating; /* a worker is bringing in the pages from `populated` on */
    size_t populated;
    fv_work_item work_item;
    LIST_ENTRY(fv_region) link;
};

struct fv_regions {
    char socket[sizeof(struct sockaddr_un)];
    int listener, events;
    bool bound;
    bool behind; /* clients may be waiting to be accepted */
    const fv_config *config;
    uint64_t bytes; /* `bytes` and `count` cover the regions in `all`, and not the spares */
    size_t count, max_count;
    fv_metrics *metrics;
    fv_workers *workers;
    LIST_HEAD(, fv_region) all;

    fv_memfile spares[SPARES], next_spare; /* a worker owns `next_spare` while `refilling` */
    size_t spare_count, spare_bytes;
    bool refilling;
    double refill_ms;
    fv_work_item refill;
};

static bool draw_name(char name[FV_REGION_NAME_LENGTH + 1])
{
    unsigned char random[FV_REGION_NAME_LENGTH / 2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return false;
    for (size_t i = 0; i < sizeof random; i++)
        snprintf(name + 2 * i, 3, "%02x", random[i]);
    return true;
}

static void update_gauges(const fv_regions *regions)
{
    regions->metrics->shm_bytes = regions->bytes;
    regions->metrics->shm_regions = regions->count;
    regions->metrics->shm_spare_bytes = regions->spare_count * regions->spare_bytes;
}

static uint64_t limit(const fv_regions *regions)
{
    return (uint64_t)regions->config->shm_bytes;
}

/* ---- Spares ---- */

static uint64_t bytes_left(const fv_regions *regions)
{
    return limit(regions) - regions->bytes -
           (regions->spare_count + regions->refilling) * regions->spare_bytes;
}

static void make_spare(void *subject)
{
    fv_regions *regions = subject;
    fv_memfile_open(&regions->next_spare, regions->spare_bytes);
}

static void keep_spare(void *subject)
{
    fv_regions *regions = subject;
    if (regions->next_spare.fd >= 0)
        regions->spares[regions->spare_count++] = regions->next_spare;
    else
        regions->refill_ms = fv_now_ms() + REFILL_PAUSE_MS;
    regions->next_spare = (fv_memfile){.fd = -1};
    regions->refilling = false;
    update_gauges(regions);
}

static fv_memfile take_spare(fv_regions *regions)
{
    regions->refill_ms = fv_now_ms() + REFILL_PAUSE_MS;
    regions->spare_count--;
    update_gauges(regions);
    return regions->spares[regions->spare_count];
}

/* Frees spares until `bytes` more fit within the limit, and returns whether they do. */
static bool make_room(fv_regions *regions, uint64_t bytes)
{
    while (bytes > bytes_left(regions) && regions->spare_count) {
        fv_memfile spare = take_spare(regions);
        fv_memfile_close(&spare);
    }
    return bytes <= bytes_left(regions);
}

void fv_regions_keep_spares(fv_regions *regions, size_t bytes)
{
    regions->spare_bytes = FV_ROUND_UP(FV_MIN(bytes, limit(regions) / 8), GRANULE);
    for (int i = 0; i < SPARES && bytes; i++) {
        make_spare(regions);
        keep_spare(regions);
    }
}

/* A spare may be larger than its client will ever need, so none is made once a quarter of the limit is in
 * use. */
static void refill(fv_regions *regions)
{
    if (!regions->spare_bytes || regions->spare_count == SPARES || regions->refilling ||
        regions->bytes > limit(regions) / 4 || fv_now_ms() < regions->refill_ms)
        return;
    regions->refilling = true;
    regions->refill = (fv_work_item){.work = make_spare, .done = {.run = keep_spare, .subject = regions}};
    fv_workers_start(regions->workers, &regions->refill);
}

/* ---- One region ---- */

static void destroy_if_unused(fv_region *region)
{
    if (region->connection >= 0 || region->claimed || region->populating)
        return;
    region->owner->bytes -= region->memory.size;
    region->owner->count--;
    update_gauges(region->owner);
    fv_memfile_close(&region->memory);
    LIST_REMOVE(region, link);
    free(region);
}

static void hang_up(fv_region *region)
{
    close(region->connection);
    region->connection = -1;
    destroy_if_unused(region);
}

static bool is_allowed_user(const fv_regions *regions, int connection)
{
    struct ucred client;
    socklen_t size = sizeof client;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &client, &size) != 0)
        return false;
    return regions->config->shm_any_user || client.uid == geteuid() || client.uid == 0;
}

static void grant(fv_regions *regions, int connection)
{
    const bool allowed = regions->count < regions->max_count && is_allowed_user(regions, connection);
    fv_region *region = allowed ? calloc(1, sizeof *region) : NULL;
    if (!region) {
        close(connection);
        return;
    }
    *region = (fv_region){.connection = connection, .owner = regions};
    if (regions->spare_count)
        region->memory = take_spare(regions);
    else
        fv_memfile_open(&region->memory, 0);
    LIST_INSERT_HEAD(&regions->all, region, link);
    regions->count++;
    regions->bytes += region->memory.size;
    update_gauges(regions);

    struct epoll_event watch = {.events = EPOLLRDHUP, .data.ptr = region};
    if (region->memory.fd < 0 || !draw_name(region->name) ||
        epoll_ctl(regions->events, EPOLL_CTL_ADD, connection, &watch) != 0 ||
        !fv_grant_send(connection, region->name, region->memory.fd))
        hang_up(region);
}

static void populate(void *subject)
{
    const fv_region *region = subject;
    fv_memfile_populate(&region->memory, region->populated);
}

static void on_populated(void *subject)
{
    fv_region *region = subject;
    region->populating = false;
    destroy_if_unused(region);
}

/* A worker brings in the new pages while the request is being decoded and encoded. */
static bool grow(fv_regions *regions, fv_region *region, size_t size)
{
    region->populated = region->memory.size;
    if (!fv_memfile_grow(&region->memory, size))
        return false;
    regions->bytes += size - region->populated;
    update_gauges(regions);
    region->populating = size - region->populated >= WORKER_BYTES;
    region->work_item = (fv_work_item){.work = populate, .done = {.run = on_populated, .subject = region}};
    if (region->populating)
        fv_workers_start(regions->workers, &region->work_item);
    return true;
}

/* Takes the same time wherever the names differ, since a name is a secret. */
static bool is_named(const fv_region *region, const char *name)
{
    int difference = 0;
    for (int i = 0; i < FV_REGION_NAME_LENGTH; i++)
        difference |= region->name[i] ^ name[i];
    return !difference;
}

static fv_region *find(fv_regions *regions, const char *name)
{
    fv_region *region = strlen(name) == FV_REGION_NAME_LENGTH ? LIST_FIRST(&regions->all) : NULL;
    while (region && !(region->connection >= 0 && is_named(region, name)))
        region = LIST_NEXT(region, link);
    return region;
}

fv_region *fv_region_claim(fv_regions *regions, const char *name, size_t bytes, const char **refusal)
{
    fv_region *region = find(regions, name);
    const size_t size = FV_ROUND_UP(FV_MAX(bytes, 1), GRANULE);
    const bool grows = region && size > region->memory.size;
    if (!region)
        *refusal = "no region has that name";
    else if (region->claimed)
        *refusal = "the region is waiting for another reply";
    else if (grows && !make_room(regions, size - region->memory.size))
        *refusal = "the server's shared memory (shm_bytes) is used up";
    else if (grows && region->populating)
        *refusal = "the region is still growing for its last reply";
    else if (grows && !grow(regions, region, size))
        *refusal = errno == EFBIG
                       ? "the region would exceed the server's limit on the size of a file (ulimit -f)"
                       : "the system has no memory for the region";
    else {
        region->claimed = true;
        return region;
    }
    return NULL;
}

void fv_region_release(fv_region *region)
{
    region->claimed = false;
    destroy_if_unused(region);
}

unsigned char *fv_region_data(const fv_region *region)
{
    return region->memory.data;
}

size_t fv_region_size(const fv_region *region)
{
    return region->memory.size;
}

/* ---- All of them ---- */

static fovea_status start_listening(fv_regions *regions, const char *path, fovea_error *err)
{
    char random[FV_REGION_NAME_LENGTH + 1];
    if (path)
        FV_TRY(fv_clear_socket_path(path, err));
    else if (!draw_name(random))
        return fv_fail(err, FOVEA_INTERNAL, "cannot draw random bytes: %s", strerror(errno));
    snprintf(regions->socket, sizeof regions->socket, "%s%s", path ? path : "@fovea-", path ? "" : random);

    struct sockaddr_un address;
    const socklen_t length = fv_unix_address(&address, regions->socket);
    /* Edge-triggered, so that running out of descriptors does not spin the loop. */
    struct epoll_event watch = {.events = EPOLLIN | EPOLLET};
    regions->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    regions->events = epoll_create1(EPOLL_CLOEXEC);
    regions->bound =
        regions->listener >= 0 && bind(regions->listener, (struct sockaddr *)&address, length) == 0;
    if (!regions->bound ||
        (address.sun_path[0] && chmod(address.sun_path, regions->config->shm_any_user ? 0666 : 0600) != 0) ||
        listen(regions->listener, SOMAXCONN) != 0 ||
        epoll_ctl(regions->events, EPOLL_CTL_ADD, regions->listener, &watch) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot offer shared memory at %s: %s; see shm and shm_socket",
                       regions->socket, strerror(errno));
    return FOVEA_OK;
}

fovea_status fv_regions_open(const fv_config *config, size_t max_regions, fv_metrics *metrics,
                             fv_workers *workers, fv_regions **regions, fovea_error *err)
{
    fv_regions *self = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_regions){.listener = -1,
                         .events = -1,
                         .config = config,
                         .max_count = max_regions,
                         .metrics = metrics,
                         .workers = workers,
                         .next_spare.fd = -1};
    const fovea_status status = start_listening(self, config->shm_socket, err);
    if (status == FOVEA_OK)
        *regions = self;
    else
        fv_regions_close(self);
    return status;
}

void fv_regions_stop(fv_regions *regions)
{
    if (!regions || !regions->bound)
        return;
    regions->bound = false;
    if (regions->socket[0] != '@')
        unlink(regions->socket);
}

void fv_regions_close(fv_regions *regions)
{
    if (!regions)
        return;
    for (fv_region *region = LIST_FIRST(&regions->all), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        hang_up(region);
    }
    make_room(regions, UINT64_MAX);
    fv_regions_stop(regions);
    if (regions->listener >= 0)
        close(regions->listener);
    if (regions->events >= 0)
        close(regions->events);
    free(regions);
}

const char *fv_regions_socket(const fv_regions *regions)
{
    return regions->socket;
}

int fv_regions_fd(const fv_regions *regions)
{
    return regions->events;
}

static void accept_clients(fv_regions *regions)
{
    for (int connection; (connection = accept4(regions->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        grant(regions, connection);
    regions->behind = errno != EAGAIN;
}

void fv_regions_serve(fv_regions *regions)
{
    struct epoll_event events[64];
    const int count = epoll_wait(regions->events, events, FV_COUNT(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            hang_up(events[i].data.ptr);
        else
            accept_clients(regions);
    }
}

void fv_regions_maintain(fv_regions *regions)
{
    refill(regions);
    if (regions->behind)
        accept_clients(regions);
}
