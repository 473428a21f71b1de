#include "server/zmq/router.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/wire.h"
#include "server/support/address.h"

enum {
    MAX_FRAMES = 4 + FV_WIRE_MAX_PAYLOADS, /* with the routing id, the envelope and the header */
    /* Refusals are not admitted, so the budget does not cover them. These bound the headers that wait for one
     * client, and once all clients' together pass the total, bound them tightly. */
    BACKLOG_BYTES = 32 << 20,
    BACKLOG_TOTAL_BYTES = 128 << 20,
    BACKLOG_TIGHT_BYTES = 64 << 10,
};

static bool is_ipc(const char *endpoint)
{
    return !strncmp(endpoint, "ipc://", 6);
}

/* ---- Opening ---- */

int64_t fv_router_frame_cap(const fv_config *config)
{
    return 2 * config->max_request_bytes + (64 << 20);
}

/* The kernel's buffer sizes are left alone: setting one ends its tuning, and is capped far below what that
 * reaches. */
static bool set_options(void *socket, const fv_config *config)
{
    const struct {
        int name, value;
    } options[] = {
        {ZMQ_ROUTER_MANDATORY, 1},
        {ZMQ_SNDHWM, 0}, /* replies are bounded in bytes instead */
        {ZMQ_RCVHWM, 16},
        {ZMQ_LINGER, 100},
        {ZMQ_BACKLOG, 4096},
        {ZMQ_HANDSHAKE_IVL, 10000},
        {ZMQ_TCP_MAXRT, (int)FV_MAX(2 * config->stall_timeout_ms, 60e3)}, /* for hosts that vanish */
        {ZMQ_TCP_KEEPALIVE, 1},
        {ZMQ_TCP_KEEPALIVE_IDLE, 60},
        {ZMQ_TCP_KEEPALIVE_INTVL, 10},
    };
    for (size_t i = 0; i < FV_COUNT(options); i++) {
        if (zmq_setsockopt(socket, options[i].name, &options[i].value, sizeof(int)) != 0)
            return false;
    }
    const int64_t cap = fv_router_frame_cap(config);
    return zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &cap, sizeof cap) == 0;
}

static fovea_status bind_socket(fv_router *router, const fv_config *config, fovea_error *err)
{
    char endpoint[sizeof router->endpoint];
    if (is_ipc(config->bind)) {
        FV_TRY(fv_clear_socket_path(config->bind + 6, err));
        snprintf(endpoint, sizeof endpoint, "%s", config->bind);
    } else {
        fv_address address;
        FV_TRY(fv_address_parse(&address, config->bind + 6, config, err));
        const int ipv6 = address.any.sa_family == AF_INET6;
        zmq_setsockopt(router->socket, ZMQ_IPV6, &ipv6, sizeof ipv6);
        char text[FV_ADDRESS_TEXT_SIZE];
        fv_address_format(&address, text);
        snprintf(endpoint, sizeof endpoint, "tcp://%s", text);
    }

    const mode_t mask = umask(0077); /* an ipc socket is its owner's alone */
    const int failed = zmq_bind(router->socket, endpoint);
    umask(mask);
    size_t size = sizeof router->endpoint;
    if (failed || zmq_getsockopt(router->socket, ZMQ_LAST_ENDPOINT, router->endpoint, &size) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot listen on %s: %s", config->bind, zmq_strerror(errno));
    return FOVEA_OK;
}

fovea_status fv_router_open(fv_router *router, const fv_config *config, fovea_error *err)
{
    router->stall_timeout_ms = config->stall_timeout_ms;
    router->peers.limit = (size_t)config->max_connections;
    router->context = zmq_ctx_new();
    if (!router->context || zmq_ctx_set(router->context, ZMQ_IO_THREADS, (int)config->io_threads) != 0 ||
        zmq_ctx_set(router->context, ZMQ_BLOCKY, 0) != 0 ||
        !(router->socket = zmq_socket(router->context, ZMQ_ROUTER)) || !set_options(router->socket, config))
        return fv_fail(err, FOVEA_INTERNAL, "cannot create the socket: %s", zmq_strerror(errno));
    FV_TRY(fv_gate_open(&router->gate, config, &router->peers, router->context, router->socket, err));
    FV_TRY(fv_peers_open(&router->peers, router->context, router->socket, err));
    return bind_socket(router, config, err);
}

void fv_router_close(fv_router *router)
{
    if (router->socket) {
        fv_peers_close(&router->peers, router->socket);
        zmq_close(router->socket);
        fv_gate_close(&router->gate);
    }
    while (router->context && zmq_ctx_term(router->context) != 0 && errno == EINTR)
        continue;
    if (is_ipc(router->endpoint) && router->endpoint[6] != '@')
        unlink(router->endpoint + 6);
}

/* ---- Receiving ---- */

static bool make_room(fv_message *message)
{
    if (message->frame_count < message->frame_capacity)
        return true;
    const size_t capacity = FV_MAX(2 * message->frame_capacity, 8);
    zmq_msg_t *frames = malloc(capacity * sizeof *frames);
    if (!frames)
        return false;
    for (size_t i = 0; i < message->frame_count; i++) {
        zmq_msg_init(&frames[i]);
        zmq_msg_move(&frames[i], &message->frames[i]);
    }
    free(message->frames);
    message->frames = frames;
    message->frame_capacity = capacity;
    return true;
}

static bool receive_frames(void *socket, fv_message *message)
{
    if (!make_room(message))
        return false; /* without room for its envelope it could not be refused, so it must wait */
    for (bool more = true; more;) {
        zmq_msg_t frame;
        zmq_msg_init(&frame);
        if (zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) < 0) {
            if (errno == EINTR)
                continue;
            return false;
        }
        more = zmq_msg_more(&frame);
        if (!message->flaw && message->frame_count == MAX_FRAMES)
            message->flaw = FOVEA_TOO_LARGE;
        if (!message->flaw && !make_room(message))
            message->flaw = FOVEA_INTERNAL;
        if (!message->flaw) {
            zmq_msg_init(&message->frames[message->frame_count]);
            zmq_msg_move(&message->frames[message->frame_count++], &frame);
        }
        zmq_msg_close(&frame);
    }
    return true;
}

static fovea_payload contents(zmq_msg_t *frame)
{
    return (fovea_payload){zmq_msg_data(frame), zmq_msg_size(frame)};
}

/* Tells the routing id, the envelope, the header and the payloads apart. */
static void split(fv_message *message)
{
    zmq_msg_t *frame = message->frames, *end = frame + message->frame_count;
    fv_route *route = &message->route;
    route->id_length = (uint8_t)zmq_msg_size(frame);
    memcpy(route->id, zmq_msg_data(frame++), route->id_length);

    const char *type = zmq_msg_gets(frame, "Socket-Type");
    message->lockstep = type && !strcmp(type, "REQ");
    if (zmq_msg_size(frame) == sizeof route->correlation && frame + 1 < end && !zmq_msg_size(frame + 1)) {
        memcpy(route->correlation, zmq_msg_data(frame), sizeof route->correlation);
        route->envelope = 2;
    } else {
        route->envelope = !zmq_msg_size(frame);
    }
    frame += route->envelope;
    if (frame < end)
        message->header = contents(frame++);

    const size_t count = (size_t)(end - frame);
    message->payloads = malloc((count + 1) * sizeof *message->payloads);
    if (!message->payloads)
        message->flaw = FOVEA_INTERNAL;
    if (count > FV_WIRE_MAX_PAYLOADS)
        message->flaw = FOVEA_TOO_LARGE;
    for (; message->payloads && frame < end; frame++) {
        message->payloads[message->payload_count++] = contents(frame);
        message->payload_bytes += zmq_msg_size(frame);
    }
}

bool fv_router_receive(fv_router *router, fv_message *message)
{
    for (;;) {
        *message = (fv_message){0};
        const bool received = receive_frames(router->socket, message);
        const bool whole = received && message->frame_count >= 2 &&
                           zmq_msg_size(&message->frames[0]) <= sizeof message->route.id;
        fv_peer *peer = whole ? fv_gate_identify(&router->gate, message->frames, message->frames + 1) : NULL;
        if (peer) {
            split(message);
            message->route.peer = fv_peer_hold(peer);
            return true;
        }
        fv_message_drop_frames(message);
        if (!received)
            return false;
    }
}

void fv_message_drop_frames(fv_message *message)
{
    for (size_t i = 0; i < message->frame_count; i++)
        zmq_msg_close(&message->frames[i]);
    free(message->frames);
    free(message->payloads);
    *message = (fv_message){.route = message->route};
}

void fv_message_free(fv_message *message)
{
    fv_message_drop_frames(message);
    if (message->route.peer)
        fv_peer_release(message->route.peer);
    message->route.peer = NULL;
}

/* ---- Sending ---- */

/* A reply whose memory libzmq still needs. */
typedef struct parcel {
    atomic_size_t holds;
    fv_router *router;
    fv_peer *peer;
    char *header;
    size_t header_bytes; /* with this struct and libzmq's own records */
    fv_note released, done;
} parcel;

static void evict(fv_router *router, fv_peer *peer)
{
    fv_log(FV_LOG_WARNING, "disconnecting a client that does not read: %zu replies wait for it",
           (size_t)peer->unsent);
    router->peers.metrics->evictions++;
    fv_peers_cut(&router->peers, peer);
}

static void finish_parcel(void *subject)
{
    parcel *p = subject;
    if (p->done.run)
        p->done.run(p->done.subject);
    p->peer->unsent_header_bytes -= p->header_bytes;
    p->peer->last_sent_ms = fv_now_ms();
    p->router->unsent_header_bytes -= p->header_bytes;
    fv_peer_release(p->peer);
    free(p->header);
    free(p);
}

/* Runs on any thread. */
static void release_frame(void *data, void *hint)
{
    (void)data;
    parcel *p = hint;
    (void)atomic_load(&p->holds); /* shows ThreadSanitizer the hand-over that libzmq hides from it */
    if (atomic_fetch_sub(&p->holds, 1) == 1) {
        p->peer->unsent--;
        fv_mailbox_post(p->router->mailbox, &p->released);
    }
}

static bool send_copy(void *socket, const void *data, size_t bytes, bool more)
{
    int sent;
    while ((sent = zmq_send(socket, data, bytes, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0))) < 0 &&
           errno == EINTR)
        continue;
    return sent >= 0;
}

static void send_lent(parcel *p, const void *data, size_t bytes, bool more)
{
    void *socket = p->router->socket;
    zmq_msg_t frame;
    if (!bytes || zmq_msg_init_data(&frame, (void *)data, bytes, release_frame, p) != 0) {
        send_copy(socket, data, bytes, more);
        return;
    }
    atomic_fetch_add(&p->holds, 1);
    while (zmq_msg_send(&frame, socket, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0 && errno == EINTR)
        continue;
    zmq_msg_close(&frame);
}

/* Sends the routing id and the envelope. Once the id is taken, so is the rest of the message. */
static bool begin_reply(fv_router *router, const fv_route *route)
{
    fv_peer *peer = route->peer;
    if (peer->fd < 0 || peer->cut)
        return false;
    const bool tight = router->unsent_header_bytes > BACKLOG_TOTAL_BYTES;
    if (peer->unsent_header_bytes > (tight ? BACKLOG_TIGHT_BYTES : BACKLOG_BYTES)) {
        evict(router, peer);
        return false;
    }
    fv_peers_update(&router->peers);
    if (peer->fd < 0 || !send_copy(router->socket, route->id, route->id_length, true))
        return false;
    if (route->envelope == 2)
        send_copy(router->socket, route->correlation, sizeof route->correlation, true);
    if (route->envelope)
        send_copy(router->socket, "", 0, true);
    return true;
}

void fv_router_send(fv_router *router, const fv_route *route, char *header, const fovea_payload *arrays,
                    size_t count, const fv_note *done)
{
    parcel *p = header ? malloc(sizeof *p) : NULL;
    if (!p || !begin_reply(router, route)) {
        router->peers.metrics->dropped_replies++;
        if (!p && route->peer->fd >= 0)
            fv_peers_cut(&router->peers, route->peer); /* a client that stays connected is owed an answer */
        free(p);
        free(header);
        if (done)
            done->run(done->subject);
        return;
    }

    const size_t length = strlen(header);
    *p = (parcel){.holds = 1,
                  .router = router,
                  .peer = fv_peer_hold(route->peer),
                  .header = header,
                  .header_bytes = length + sizeof *p + 4 * sizeof(zmq_msg_t),
                  .released = {finish_parcel, p},
                  .done = done ? *done : (fv_note){0}};
    if (!p->peer->unsent++)
        p->peer->last_sent_ms = fv_now_ms();
    p->peer->unsent_header_bytes += p->header_bytes;
    router->unsent_header_bytes += p->header_bytes;

    send_lent(p, header, length, count > 0);
    for (size_t i = 0; i < count; i++)
        send_lent(p, arrays[i].data, arrays[i].bytes, i + 1 < count);
    release_frame(NULL, p);
}

void fv_router_evict_stalled(fv_router *router)
{
    const double now = fv_now_ms();
    if (now < router->next_eviction_ms)
        return;
    router->next_eviction_ms = now + router->stall_timeout_ms / 8;
    for (size_t fd = 0; fd < router->peers.capacity; fd++) {
        fv_peer *peer = router->peers.by_fd[fd];
        if (!peer || !peer->unsent || peer->cut)
            continue;
        fv_peer_hold(peer);
        if (fv_peers_is_reading(&router->peers, peer))
            peer->last_sent_ms = now; /* a large reply over a slow link */
        else if (peer->fd >= 0 && now > peer->last_sent_ms + router->stall_timeout_ms)
            evict(router, peer);
        fv_peer_release(peer);
    }
}
