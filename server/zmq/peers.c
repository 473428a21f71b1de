/* The socket's monitor reports each descriptor as it is accepted, and before it is closed. */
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

#include "base/clock.h"
#include "base/log.h"

#define MONITOR_ENDPOINT "inproc://fovea.monitor"

enum { WARNING_INTERVAL_MS = 10000, ID_LINGER_MS = 2000 };

fv_peer *fv_peer_hold(fv_peer *peer)
{
    peer->holds++;
    return peer;
}

void fv_peer_release(fv_peer *peer)
{
    if (!--peer->holds)
        free(peer);
}

/* ---- The monitor ---- */

static void closed(fv_peers *peers, size_t fd)
{
    fv_peer *peer = fd < peers->capacity ? peers->by_fd[fd] : NULL;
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
    peers->on_close(peer);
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
    if (!peer)
        return;
    *peer = (fv_peer){.fd = (int)fd, .serial = ++peers->accepted, .holds = 1};
    STAILQ_INIT(&peer->unplanned);
    peers->by_fd[fd] = peer;
    peers->metrics->connections = ++peers->count;
    peer->excess = peers->count > peers->limit;
    peers->has_excess |= peer->excess;
}

void fv_peers_update(fv_peers *peers)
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

/* Runs `use` on a copy of the descriptor, if the connection is still open after the copy was made: only
 * then is it sure that libzmq has not meanwhile given the number to something else. */
static int64_t with_descriptor(fv_peers *peers, const fv_peer *peer, int64_t (*use)(int fd))
{
    const int fd = peer->fd, copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    const uint64_t serial = peer->serial;
    if (copy < 0)
        return 0;
    fv_peers_update(peers); /* which may free the peer */
    const fv_peer *owner = fv_peers_find(peers, fd);
    const int64_t result = owner && owner->serial == serial ? use(copy) : 0;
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

bool fv_peers_is_reading(fv_peers *peers, fv_peer *peer)
{
    const int64_t before = peer->acknowledged;
    peer->acknowledged = with_descriptor(peers, peer, bytes_acknowledged);
    return peer->acknowledged > before;
}

void fv_peers_cut(fv_peers *peers, fv_peer *peer)
{
    if (peer->cut)
        return;
    peer->cut = true;
    peers->metrics->dropped_replies += peer->unsent;
    with_descriptor(peers, peer, shut_down);
}

bool fv_peers_flushed(fv_peers *peers)
{
    for (size_t fd = 0; fd < peers->capacity; fd++) {
        fv_peer *peer = peers->by_fd[fd];
        if (peer && (peer->unsent || with_descriptor(peers, peer, bytes_in_kernel)))
            return false;
    }
    return true;
}

fv_peer *fv_peers_find(const fv_peers *peers, int fd)
{
    return fd >= 0 && (size_t)fd < peers->capacity ? peers->by_fd[fd] : NULL;
}

bool fv_peers_have_chosen_ids(const fv_peers *peers)
{
    return peers->chosen_ids || fv_now_ms() < peers->chosen_until_ms;
}

void fv_peers_note_chosen_id(fv_peers *peers, fv_peer *peer)
{
    peers->chosen_ids += !peer->chose_id;
    peer->chose_id = true;
}

/* ---- The limit ---- */

bool fv_is_time_to_warn(double *warned_ms)
{
    if (*warned_ms > 0 && fv_now_ms() < *warned_ms + WARNING_INTERVAL_MS)
        return false;
    *warned_ms = fv_now_ms();
    return true;
}

/* Cuts the newest connections beyond the limit before their handshake ends, so that their clients keep what
 * they have queued, and try again. */
static void enforce_limit(fv_peers *peers)
{
    peers->has_excess = false;
    for (size_t fd = 0; fd < peers->capacity; fd++) {
        fv_peer *peer = peers->by_fd[fd];
        if (!peer || !peer->excess || peer->cut)
            continue;
        fv_peers_cut(peers, peer);
        peers->metrics->refused_connections++;
        if (fv_is_time_to_warn(&peers->warned_ms))
            fv_log(FV_LOG_WARNING, "turning clients away: %zu are connected (max_connections)", peers->limit);
    }
}

void fv_peers_serve(fv_peers *peers)
{
    fv_peers_update(peers);
    while (peers->has_excess)
        enforce_limit(peers);
}

fovea_status fv_peers_open(fv_peers *peers, void *context, void *router, fovea_error *err)
{
    const int unlimited = 0; /* a full monitor would stop libzmq's I/O threads */
    peers->monitor = zmq_socket(context, ZMQ_PAIR);
    if (!peers->monitor ||
        zmq_socket_monitor(router, MONITOR_ENDPOINT, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) != 0 ||
        zmq_setsockopt(peers->monitor, ZMQ_RCVHWM, &unlimited, sizeof unlimited) != 0 ||
        zmq_connect(peers->monitor, MONITOR_ENDPOINT) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot watch the socket: %s", zmq_strerror(zmq_errno()));
    return FOVEA_OK;
}

void fv_peers_close(fv_peers *peers, void *router)
{
    zmq_socket_monitor(router, NULL, 0);
    zmq_close(peers->monitor);
    for (size_t fd = 0; fd < peers->capacity; fd++)
        closed(peers, fd);
    free(peers->by_fd);
}
