#include "clients/c/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_SOCKETS = 4096, /* three for each link, and those that are still closing */
    NEVER_MS = 1 << 30, /* a reconnect interval; with -1, libzmq would discard unread replies on a break */
    BREAKS = ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
             ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH,
};

static fovea_status read_keys(fv_connector *self, const char *server_key, const char *client_key,
                              fovea_error *err)
{
    if (!server_key)
        return client_key ? fv_fail(err, FOVEA_BAD_REQUEST, "a client key needs the server's public key too")
                          : FOVEA_OK;
    FV_TRY(fv_key_pair_read(server_key, &self->server, err));
    if (zmq_curve_keypair(self->own.public_key, self->own.secret_key) != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "this libzmq was built without CURVE");
    if (client_key)
        FV_TRY(fv_key_pair_read(client_key, &self->own, err));
    if (!*self->own.secret_key)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s holds no secret key: give the .key_secret file",
                       client_key);
    return FOVEA_OK;
}

fovea_status fv_connector_open(fv_connector *connector, const char *server_key, const char *client_key,
                               fovea_error *err)
{
    *connector = (fv_connector){0};
    FV_TRY(read_keys(connector, server_key, client_key, err));
    connector->context = zmq_ctx_new();
    if (!connector->context || zmq_ctx_set(connector->context, ZMQ_MAX_SOCKETS, MAX_SOCKETS) != 0 ||
        zmq_ctx_set(connector->context, ZMQ_BLOCKY, 0) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot start ZeroMQ: %s", zmq_strerror(errno));
    return FOVEA_OK;
}

void fv_connector_close(fv_connector *connector)
{
    while (connector->context && zmq_ctx_term(connector->context) != 0 && errno == EINTR)
        continue;
    explicit_bzero(connector, sizeof *connector);
}

static bool configure(void *socket, const fv_connector *connector, const char *address)
{
    /* Keep-alive finds a host that vanished without a word; ZeroMQ's heartbeats would cut long transfers. */
    const int options[][2] = {
        {ZMQ_SNDHWM, 0},
        {ZMQ_RCVHWM, 0},
        {ZMQ_RECONNECT_IVL, NEVER_MS},
        {ZMQ_IPV6, strchr(address, '[') != NULL},
        {ZMQ_TCP_KEEPALIVE, 1},
        {ZMQ_TCP_KEEPALIVE_IDLE, 10},
        {ZMQ_TCP_KEEPALIVE_INTVL, 5},
        {ZMQ_TCP_KEEPALIVE_CNT, 4},
    };
    for (size_t i = 0; i < FV_COUNT(options); i++)
        if (zmq_setsockopt(socket, options[i][0], &options[i][1], sizeof(int)) != 0)
            return false;
    return !*connector->server.public_key ||
           !(zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, connector->server.public_key, FV_KEY_LENGTH + 1) ||
             zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, connector->own.public_key, FV_KEY_LENGTH + 1) ||
             zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, connector->own.secret_key, FV_KEY_LENGTH + 1));
}

static bool get_fd(void *socket, int *fd)
{
    return !zmq_getsockopt(socket, ZMQ_FD, fd, &(size_t){sizeof *fd});
}

static void note_failure(fv_link *self)
{
    if (self->broken.status == FOVEA_OK)
        fv_error_set(&self->broken, FOVEA_INTERNAL, "%s", zmq_strerror(errno));
}

void fv_link_open(fv_link *link, fv_connector *connector, const char *address)
{
    char events[48];
    snprintf(events, sizeof events, "inproc://link-%" PRIu64, connector->links_made++);
    *link = (fv_link){
        .socket = zmq_socket(connector->context, ZMQ_DEALER),
        .monitor = zmq_socket(connector->context, ZMQ_PAIR),
        .needs_poll = true,
        .encrypted = *connector->server.public_key,
    };
    if (!link->socket || !link->monitor || !configure(link->socket, connector, address) ||
        zmq_socket_monitor(link->socket, events, BREAKS) || zmq_connect(link->monitor, events) ||
        !get_fd(link->socket, &link->fds[0]) || !get_fd(link->monitor, &link->fds[1]) ||
        zmq_connect(link->socket, address))
        note_failure(link);
}

void fv_link_close(fv_link *link)
{
    if (link->socket) {
        zmq_socket_monitor(link->socket, NULL, 0); /* an event with no reader would block the I/O thread */
        zmq_close(link->socket);
    }
    if (link->monitor)
        zmq_close(link->monitor);
    *link = (fv_link){0};
}

void fv_link_send(fv_link *link, const char *header, zmq_msg_t *payloads, size_t count)
{
    link->needs_poll = true;
    if (link->broken.status != FOVEA_OK)
        return;
    bool sent = TEMP_FAILURE_RETRY(zmq_send(link->socket, header, strlen(header),
                                            ZMQ_DONTWAIT | (count ? ZMQ_SNDMORE : 0))) >= 0;
    for (size_t i = 0; sent && i < count; i++) {
        zmq_msg_t copy;
        zmq_msg_init(&copy);
        zmq_msg_copy(&copy, &payloads[i]);
        sent = TEMP_FAILURE_RETRY(
                   zmq_msg_send(&copy, link->socket, ZMQ_DONTWAIT | (i + 1 < count ? ZMQ_SNDMORE : 0))) >= 0;
        zmq_msg_close(&copy);
    }
    if (!sent)
        note_failure(link);
}

static bool take_frame(void *socket, zmq_msg_t *frame)
{
    zmq_msg_init(frame);
    return TEMP_FAILURE_RETRY(zmq_msg_recv(frame, socket, ZMQ_DONTWAIT)) >= 0;
}

static void note_event(fv_link *self, int event)
{
    const char *keys = self->encrypted ? "is its public key the one given?" : "does it need a key?";
    switch (event) {
    case ZMQ_EVENT_CONNECT_RETRIED:
        fv_error_set(&self->broken, FOVEA_DEADLINE, "nothing listens there");
        break;
    case ZMQ_EVENT_DISCONNECTED:
        fv_error_set(&self->broken, FOVEA_DEADLINE, "it closed the connection");
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
        fv_error_set(&self->broken, FOVEA_BAD_REQUEST, "it does not allow this client's key");
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
        fv_error_set(&self->broken, FOVEA_BAD_REQUEST, "it refused the handshake: %s", keys);
        break;
    default: fv_error_set(&self->broken, FOVEA_DEADLINE, "it hung up in the handshake: %s", keys);
    }
}

bool fv_link_take(fv_link *link, zmq_msg_t *first)
{
    if (!link->needs_poll || !link->socket)
        return false;
    if (take_frame(link->socket, first))
        return true;
    link->needs_poll = false;
    zmq_msg_t report;
    if (link->broken.status != FOVEA_OK || !take_frame(link->monitor, &report))
        return false;
    uint16_t event;
    memcpy(&event, zmq_msg_data(&report), sizeof event);
    zmq_msg_close(&report);
    note_event(link, event);
    /* A last message may have arrived between the first look and the event. */
    link->needs_poll = take_frame(link->socket, first);
    return link->needs_poll;
}

size_t fv_link_take_rest(fv_link *link, const zmq_msg_t *first, zmq_msg_t *frames, size_t room)
{
    size_t count = 0;
    for (bool more = zmq_msg_more(first); more; count++) {
        zmq_msg_t spare, *frame = count < room ? &frames[count] : &spare;
        more = take_frame(link->socket, frame) && zmq_msg_more(frame);
        if (frame == &spare)
            zmq_msg_close(&spare);
    }
    return count;
}
