#include "server/zmq/publisher.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <zmq.h>

#include "server/zmq/access.h"
#include "server/zmq/bind.h"
#include "server/zmq/handshake.h"

enum { LINGER_MS = 100, MAX_SUBSCRIPTION_BYTES = 8192 };

struct fv_publisher {
    void *context, *handler;
    fv_access *access;
    char endpoint[FV_ENDPOINT_SIZE];
    double warned_ms;

    pthread_mutex_t lock;
    void *socket;
};

static bool set_options(void *socket, int backlog)
{
    return zmq_setsockopt(socket, ZMQ_SNDHWM, &backlog, sizeof backlog) == 0 &&
           zmq_setsockopt(socket, ZMQ_LINGER, &(int){LINGER_MS}, sizeof(int)) == 0 &&
           zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){MAX_SUBSCRIPTION_BYTES}, sizeof(int64_t)) == 0;
}

fovea_status fv_publisher_open(const fv_config *config, int backlog, fv_publisher **publisher,
                               fovea_error *err)
{
    fv_publisher *self = *publisher = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_publisher){.context = zmq_ctx_new(), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!self->context || !(self->socket = zmq_socket(self->context, ZMQ_PUB)) ||
        !set_options(self->socket, backlog))
        return fv_fail(err, FOVEA_INTERNAL, "cannot create the socket: %s", zmq_strerror(errno));
    FV_TRY(fv_handshakes_listen(self->context, self->socket, &self->handler, err));
    FV_TRY(fv_access_open(config, self->socket, &self->access, err));
    return fv_bind(self->socket, config, self->endpoint, err);
}

void fv_publisher_close(fv_publisher *publisher)
{
    if (!publisher)
        return;
    zmq_close(publisher->socket);
    zmq_close(publisher->handler);
    fv_unbind(publisher->context, publisher->endpoint);
    fv_access_close(publisher->access);
    free(publisher);
}

const char *fv_publisher_endpoint(const fv_publisher *publisher)
{
    return publisher->endpoint;
}

void fv_publisher_serve(fv_publisher *publisher, long wait_ms)
{
    zmq_poll(&(zmq_pollitem_t){.socket = publisher->handler, .events = ZMQ_POLLIN}, 1, wait_ms);
    fv_handshake handshake;
    if (fv_handshake_receive(publisher->handler, &handshake)) {
        const bool admitted = fv_access_allows(publisher->access, handshake.key);
        if (!admitted)
            fv_handshake_warn(&handshake, &publisher->warned_ms);
        fv_handshake_answer(publisher->handler, &handshake, admitted, "", (fovea_payload){"", 0});
    }
    /* libzmq frees what a departed subscriber held only when the socket is used, and results may be rare. */
    pthread_mutex_lock(&publisher->lock);
    zmq_getsockopt(publisher->socket, ZMQ_EVENTS, &(int){0}, &(size_t){sizeof(int)});
    pthread_mutex_unlock(&publisher->lock);
}

void fv_publisher_send(fv_publisher *publisher, const fovea_payload *frames, size_t count)
{
    pthread_mutex_lock(&publisher->lock);
    for (size_t i = 0; i < count; i++)
        zmq_send(publisher->socket, frames[i].data, frames[i].bytes, i + 1 < count ? ZMQ_SNDMORE : 0);
    pthread_mutex_unlock(&publisher->lock);
}
