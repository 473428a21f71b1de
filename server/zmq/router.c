#include "server/zmq/router.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <zmq.h>

#include "server/zmq/bind.h"
#include "server/zmq/send.h"
#include "server/zmq/zap.h"

enum { HOLDING_WAIT_MS = 10 }; /* the longest wait while the answer to a handshake is held back */

struct fv_router {
    void *context, *socket;
    char endpoint[FV_ENDPOINT_SIZE];
    int64_t frame_cap;
    fv_peers *peers;
    fv_zap *zap;
    fv_mailbox *mailbox;
    fv_metrics *metrics;
};

/* ---- Opening and closing ---- */

/* The kernel's buffer sizes are left alone. Setting one turns off its automatic tuning, and the largest size
 * that may be set is far below what the tuning reaches. ZMQ_TCP_MAXRT is left alone too, because under it the
 * kernel also ends a connection whose client is alive and merely has no room for more. */
static bool set_options(void *socket, int64_t frame_cap)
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
        {ZMQ_TCP_KEEPALIVE, 1},
        {ZMQ_TCP_KEEPALIVE_IDLE, 60},
        {ZMQ_TCP_KEEPALIVE_INTVL, 10},
    };
    for (size_t i = 0; i < FV_COUNT(options); i++) {
        if (zmq_setsockopt(socket, options[i].name, &options[i].value, sizeof(int)) != 0)
            return false;
    }
    return zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &frame_cap, sizeof frame_cap) == 0;
}

fovea_status fv_router_open(const fv_config *config, fv_mailbox *mailbox, fv_metrics *metrics,
                            fv_router **router, fovea_error *err)
{
    fv_router *self = *router = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_router){.context = zmq_ctx_new(),
                        .frame_cap = 2 * config->max_request_bytes + (64 << 20),
                        .mailbox = mailbox,
                        .metrics = metrics};
    if (!self->context || zmq_ctx_set(self->context, ZMQ_IO_THREADS, (int)config->io_threads) != 0 ||
        zmq_ctx_set(self->context, ZMQ_BLOCKY, 0) != 0 ||
        !(self->socket = zmq_socket(self->context, ZMQ_ROUTER)) ||
        !set_options(self->socket, self->frame_cap))
        return fv_fail(err, FOVEA_INTERNAL, "cannot create the socket: %s", zmq_strerror(errno));
    FV_TRY(fv_peers_open(config, metrics, self->context, self->socket, &self->peers, err));
    FV_TRY(fv_zap_open(config, metrics, self->peers, self->context, self->socket, &self->zap, err));
    return fv_bind(self->socket, config, self->endpoint, err);
}

void fv_router_stop(fv_router *router)
{
    if (!router)
        return;
    if (router->socket) {
        fv_peers_stop(router->peers, router->socket);
        zmq_close(router->socket);
        fv_zap_close(router->zap);
    }
    fv_unbind(router->context, router->endpoint);
}

void fv_router_close(fv_router *router)
{
    if (router)
        fv_peers_close(router->peers);
    free(router);
}

/* ---- Serving ---- */

bool fv_router_poll(fv_router *router, struct pollfd *others, size_t count, long wait_ms, bool reading)
{
    assert(count <= FV_ROUTER_MAX_OTHERS);
    enum { MONITOR, ZAP, OTHERS };
    zmq_pollitem_t items[OTHERS + FV_ROUTER_MAX_OTHERS + 1] = {
        [MONITOR] = {.socket = fv_peers_monitor(router->peers), .events = ZMQ_POLLIN},
        [ZAP] = {.socket = fv_zap_socket(router->zap), .events = ZMQ_POLLIN},
    };
    for (size_t i = 0; i < count; i++)
        items[OTHERS + i] = (zmq_pollitem_t){.fd = others[i].fd, .events = ZMQ_POLLIN};
    zmq_pollitem_t *requests = &items[OTHERS + count]; /* last, so that it can be left out */
    *requests = (zmq_pollitem_t){.socket = router->socket, .events = ZMQ_POLLIN};

    const bool holding = fv_zap_is_holding(router->zap);
    zmq_poll(items, (int)(requests - items) + reading, holding ? FV_MIN(wait_ms, HOLDING_WAIT_MS) : wait_ms);

    if (items[MONITOR].revents)
        fv_peers_serve(router->peers);
    if (items[ZAP].revents || holding)
        fv_zap_serve(router->zap);
    for (size_t i = 0; i < count; i++)
        others[i].revents = items[OTHERS + i].revents ? POLLIN : 0;
    return requests->revents;
}

bool fv_router_receive(fv_router *router, fv_message *message)
{
    return fv_message_receive(message, router->socket, router->zap);
}

void fv_router_send(fv_router *router, const fv_route *route, char *header, const fovea_payload *arrays,
                    size_t count, const fv_callback *done)
{
    if (fv_send_reply(router->socket, router->mailbox, route, header, arrays, count, done))
        return;
    router->metrics->dropped_replies++;
    free(header);
    if (done)
        done->run(done->subject);
}

const char *fv_router_endpoint(const fv_router *router)
{
    return router->endpoint;
}

int64_t fv_router_frame_cap(const fv_router *router)
{
    return router->frame_cap;
}

fv_peers *fv_router_peers(const fv_router *router)
{
    return router->peers;
}

void fv_router_reload_keys(fv_router *router)
{
    fv_zap_reload_keys(router->zap);
}
