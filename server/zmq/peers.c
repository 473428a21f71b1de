#include "server/zmq/peers.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/throttle.h"

#define MONITOR_ENDPOINT "inproc://fovea.monitor"

enum {
    ID_LINGER_MS = 2000, /* how long libzmq may keep the routing id of a closed connection */

    /* A refused request is never admitted, so queue_bytes does not cover its reply. These bound the headers
     * that wait for one client: loosely at first, and tightly once all clients' together pass the total,
     * which is also at most a fraction of the memory. */
    BACKLOG_BYTES = 32 << 20,
    BACKLOG_TOTAL_BYTES = 128 << 20,
    BACKLOG_MEMORY_SHARE = 16,
    BACKLOG_TIGHT_BYTES = 64 << 10,
};

struct fv_peer {
    fv_peers *owner;
    void *client;
    int fd;          /* libzmq's descriptor, or -1 once it has closed */
    uint64_t serial; /* 1 for the first connection that was accepted, and so on */
    int holds;
    bool excess; /* accepted when max_connections had been reached */
    bool cut, chose_id;

    _Atomic size_t unsent; /* replies that libzmq has not yet written out */
    size_t unsent_header_bytes;
    uint64_t sent; /* replies that it has written out */
    double last_sent_ms;
    int64_t acknowledged; /* bytes that the client had acknowledged when is_reading last looked */
};

struct fv_peers {
    void *monitor;
    fv_peer_hooks hooks;
    fv_metrics *metrics;
    fv_peer **by_fd; /* the open connections */
    size_t capacity, count, limit;
    uint64_t accepted;
    bool has_excess;
    double warned_ms;

    size_t chosen_ids; /* open connections whose clients chose their routing ids */
    double chosen_until_ms;

    size_t unsent_header_bytes, backlog_total_bytes;
    double stall_timeout_ms, next_eviction_ms;
    bool short_of_room; /* since the last look for stalled clients */
};

fv_peer *fv_peer_hold(fv_peer *peer)
{
    peer->holds++;
    return peer;
}

void fv_peer_release(fv_peer *peer)
{
    if (--peer->holds)
        return;
    peer->owner->hooks.released(peer->client);
    free(peer);
}

void *fv_peer_client(const fv_peer *peer)
{
    return peer->client;
}

/* ---- The monitor, which reports each descriptor when it is accepted and before it is closed ---- */

static fv_peer *at_descriptor(const fv_peers *peers, size_t fd)
{
    return fd < peers->capacity ? peers->by_fd[fd] : NULL;
}

static void closed(fv_peers *peers, size_t fd)
{
    fv_peer *peer = at_descriptor(peers, fd);
    if (!peer)
        return;
    peers->by_fd[fd] = NULL;
    peers->metrics->connections = --peers->count;
    if (!peer->cut)
        peers->metrics->dropped_replies += peer->unsent;
    if (peer->chose_id) {
        peers->chosen_ids--;
        peers->chosen_until_ms = fv_now_ms() + ID_LINGER_MS;
    }
    peer->fd = -1;
    peers->hooks.closed(peer->client, peer->unsent);
    fv_peer_release(peer);
}

static bool make_room(fv_peers *peers, size_t fd)
{
    if (fd < peers->capacity)
        return true;
    const size_t capacity = 2 * fd + 64;
    fv_peer **by_fd = realloc(peers->by_fd, capacity * sizeof(fv_peer *));
    if (!by_fd)
        return false;
    memset(by_fd + peers->capacity, 0, (capacity - peers->capacity) * sizeof(fv_peer *));
    peers->by_fd = by_fd;
    peers->capacity = capacity;
    return true;
}

static void accepted(fv_peers *peers, size_t fd)
{
    closed(peers, fd);
    fv_peer *peer = make_room(peers, fd) ? malloc(sizeof *peer) : NULL;
    void *client = peer ? peers->hooks.opened(peers->hooks.user) : NULL;
    if (!client) {
        free(peer);
        return;
    }
    *peer =
        (fv_peer){.owner = peers, .client = client, .fd = (int)fd, .serial = ++peers->accepted, .holds = 1};
    peers->by_fd[fd] = peer;
    peers->metrics->connections = ++peers->count;
    peer->excess = peers->count > peers->limit;
    peers->has_excess |= peer->excess;
}

static void read_monitor(fv_peers *peers)
{
    unsigned char frame[6];
    while (zmq_recv(peers->monitor, frame, sizeof frame, ZMQ_DONTWAIT) == sizeof frame) {
        uint16_t event;
        uint32_t fd;
        memcpy(&event, frame, sizeof event);
        memcpy(&fd, frame + sizeof event, sizeof fd);
        zmq_recv(peers->monitor, frame, 0, ZMQ_DONTWAIT); /* the endpoint */
        if (event == ZMQ_EVENT_ACCEPTED)
            accepted(peers, fd);
        else
            closed(peers, fd);
    }
}

void *fv_peers_monitor(const fv_peers *peers)
{
    return peers->monitor;
}

size_t fv_peers_count(const fv_peers *peers)
{
    return peers->count;
}

uint64_t fv_peers_accepted(const fv_peers *peers)
{
    return peers->accepted;
}

fv_peer *fv_peers_find(const fv_peers *peers, int fd, uint64_t accepted)
{
    fv_peer *peer = fd >= 0 ? at_descriptor(peers, (size_t)fd) : NULL;
    return peer && !peer->cut && peer->serial <= accepted ? peer : NULL;
}

bool fv_peers_have_chosen_ids(const fv_peers *peers)
{
    return peers->chosen_ids || fv_now_ms() < peers->chosen_until_ms;
}

void fv_peer_mark_chosen_id(fv_peer *peer)
{
    peer->owner->chosen_ids += !peer->chose_id;
    peer->chose_id = true;
}

/* ---- System calls on libzmq's descriptors ---- */

/* libzmq may close a descriptor at any moment, and the number may then be reused. So this duplicates the
 * descriptor first, and runs `use` on the copy only if the monitor afterwards shows the connection still
 * open. Otherwise it returns 0. */
static int64_t with_descriptor(const fv_peer *peer, int64_t (*use)(int fd))
{
    fv_peers *peers = peer->owner;
    const int fd = peer->fd, copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    const uint64_t serial = peer->serial;
    if (copy < 0)
        return 0;
    read_monitor(peers); /* which may free the peer */
    const fv_peer *current = at_descriptor(peers, (size_t)fd);
    const int64_t result = current && current->serial == serial ? use(copy) : 0;
    close(copy);
    return result;
}

static int64_t shut_down(int fd)
{
    return shutdown(fd, SHUT_RDWR);
}

static int64_t bytes_in_kernel(int fd)
{
    int bytes;
    return ioctl(fd, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

static int64_t bytes_acknowledged(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? (int64_t)info.tcpi_bytes_acked : 0;
}

void fv_peer_cut(fv_peer *peer)
{
    if (peer->fd < 0 || peer->cut)
        return;
    peer->cut = true;
    peer->owner->metrics->dropped_replies += peer->unsent;
    with_descriptor(peer, shut_down);
}

bool fv_peers_flushed(fv_peers *peers)
{
    for (size_t fd = 0; fd < peers->capacity; fd++) {
        fv_peer *peer = peers->by_fd[fd];
        if (peer && (peer->unsent || with_descriptor(peer, bytes_in_kernel)))
            return false;
    }
    return true;
}

/* ---- Replies, and clients that do not read them ---- */

static void evict(fv_peer *peer)
{
    fv_log(FV_LOG_WARNING, "disconnecting a client that does not read: %zu replies wait for it",
           (size_t)peer->unsent);
    peer->owner->metrics->evictions++;
    fv_peer_cut(peer);
}

bool fv_peer_can_send(fv_peer *peer)
{
    if (peer->fd < 0 || peer->cut)
        return false;
    const bool tight = peer->owner->unsent_header_bytes > peer->owner->backlog_total_bytes;
    if (peer->unsent_header_bytes > (tight ? BACKLOG_TIGHT_BYTES : BACKLOG_BYTES)) {
        evict(peer);
        return false;
    }
    read_monitor(peer->owner);
    return peer->fd >= 0;
}

void fv_peer_reply_queued(fv_peer *peer, size_t header_bytes)
{
    if (!peer->unsent++)
        peer->last_sent_ms = fv_now_ms();
    peer->unsent_header_bytes += header_bytes;
    peer->owner->unsent_header_bytes += header_bytes;
}

void fv_peer_reply_written(fv_peer *peer)
{
    peer->unsent--;
}

void fv_peer_reply_freed(fv_peer *peer, size_t header_bytes)
{
    peer->sent++;
    peer->last_sent_ms = fv_now_ms();
    peer->unsent_header_bytes -= header_bytes;
    peer->owner->unsent_header_bytes -= header_bytes;
}

/* Whether a TCP client, which the caller holds, has acknowledged any bytes since the last call. */
static bool is_reading(fv_peer *peer)
{
    const int64_t before = peer->acknowledged;
    peer->acknowledged = with_descriptor(peer, bytes_acknowledged);
    return peer->acknowledged > before;
}

/* A client that reads steadily can look deaf for long. By default its libzmq buffers a thousand replies, and
 * then takes nothing from the connection until half of them have been read. So unless others need the room,
 * the client gets the time-out once more for each reply that it may still be holding. */
static bool has_stalled(const fv_peer *peer, double now)
{
    const fv_peers *peers = peer->owner;
    const double timeouts = peers->short_of_room ? 1 : 1 + (double)peer->sent;
    return now > peer->last_sent_ms + timeouts * peers->stall_timeout_ms;
}

void fv_peers_evict_stalled(fv_peers *peers, bool short_of_room)
{
    const double now = fv_now_ms();
    peers->short_of_room |= short_of_room;
    if (now < peers->next_eviction_ms)
        return;
    peers->next_eviction_ms = now + peers->stall_timeout_ms / 8;
    for (size_t fd = 0; fd < peers->capacity; fd++) {
        fv_peer *peer = peers->by_fd[fd];
        if (!peer || !(peer->unsent || peer->cut))
            continue;
        fv_peer_hold(peer);
        if (peer->cut)
            with_descriptor(peer, shut_down); /* again, in case there was no descriptor for the copy */
        else if (is_reading(peer))
            peer->last_sent_ms = now; /* a large reply over a slow link is no stall */
        else if (peer->fd >= 0 && has_stalled(peer, now))
            evict(peer);
        fv_peer_release(peer);
    }
    peers->short_of_room = false;
}

/* ---- The limit on connections ---- */

/* Cuts the newest connections beyond the limit before their handshake ends, so that their clients keep what
 * they have queued, and try again. */
static void enforce_limit(fv_peers *peers)
{
    peers->has_excess = false;
    for (size_t fd = 0; fd < peers->capacity; fd++) {
        fv_peer *peer = peers->by_fd[fd];
        if (!peer || !peer->excess || peer->cut)
            continue;
        fv_peer_cut(peer);
        peers->metrics->refused_connections++;
        if (fv_is_time_to_warn(&peers->warned_ms))
            fv_log(FV_LOG_WARNING, "turning clients away: %zu are connected (max_connections)", peers->limit);
    }
}

void fv_peers_serve(fv_peers *peers)
{
    read_monitor(peers);
    while (peers->has_excess)
        enforce_limit(peers);
}

/* ---- Opening and closing ---- */

fovea_status fv_peers_open(const fv_config *config, fv_metrics *metrics, void *context, void *router,
                           fv_peers **peers, fovea_error *err)
{
    fv_peers *self = *peers = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    const int64_t memory = fv_host_memory();
    *self =
        (fv_peers){.monitor = zmq_socket(context, ZMQ_PAIR),
                   .metrics = metrics,
                   .limit = (size_t)config->max_connections,
                   .backlog_total_bytes = (size_t)FV_MIN(BACKLOG_TOTAL_BYTES, memory / BACKLOG_MEMORY_SHARE),
                   .stall_timeout_ms = config->stall_timeout_ms};
    const int unlimited = 0; /* a full monitor would stop libzmq's I/O threads */
    if (!self->monitor ||
        zmq_socket_monitor(router, MONITOR_ENDPOINT, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) != 0 ||
        zmq_setsockopt(self->monitor, ZMQ_RCVHWM, &unlimited, sizeof unlimited) != 0 ||
        zmq_connect(self->monitor, MONITOR_ENDPOINT) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot watch the socket: %s", zmq_strerror(zmq_errno()));
    return FOVEA_OK;
}

void fv_peers_set_hooks(fv_peers *peers, const fv_peer_hooks *hooks)
{
    peers->hooks = *hooks;
}

void fv_peers_stop(fv_peers *peers, void *router)
{
    if (!peers)
        return;
    zmq_socket_monitor(router, NULL, 0);
    zmq_close(peers->monitor);
    for (size_t fd = 0; fd < peers->capacity; fd++)
        closed(peers, fd);
}

void fv_peers_close(fv_peers *peers)
{
    if (peers)
        free(peers->by_fd);
    free(peers);
}
