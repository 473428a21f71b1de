#include "server/zmq/handshake.h"

#include <string.h>
#include <zmq.h>

#include "base/log.h"
#include "base/throttle.h"

fovea_status fv_handshakes_listen(void *context, void *guarded, void **handler, fovea_error *err)
{
    *handler = zmq_socket(context, ZMQ_ROUTER);
    if (!*handler || zmq_bind(*handler, "inproc://zeromq.zap.01") != 0 ||
        zmq_setsockopt(guarded, ZMQ_ZAP_DOMAIN, "fovea", 5) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot guard the socket: %s", zmq_strerror(zmq_errno()));
    return FOVEA_OK;
}

bool fv_handshake_receive(void *handler, fv_handshake *h)
{
    enum { SENDER, DELIMITER, VERSION, ID, DOMAIN, ADDRESS, IDENTITY, MECHANISM, CREDENTIAL };
    *h = (fv_handshake){0};
    for (int index = 0, more = 1; more; index++) {
        uint8_t frame[sizeof h->address - 1];
        const int length = zmq_recv(handler, frame, sizeof frame, ZMQ_DONTWAIT);
        if (length < 0 || zmq_getsockopt(handler, ZMQ_RCVMORE, &more, &(size_t){sizeof more}) != 0)
            return false;
        const size_t bytes = FV_MIN((size_t)length, sizeof frame);
        if (index == SENDER)
            memcpy(h->sender, frame, FV_MIN(bytes, sizeof h->sender));
        else if (index == ID)
            memcpy(h->id, frame, h->id_length = FV_MIN(bytes, sizeof h->id));
        else if (index == ADDRESS)
            memcpy(h->address, frame, bytes);
        else if (index == CREDENTIAL && bytes == FV_KEY_BYTES)
            zmq_z85_encode(h->key, frame, bytes);
    }
    return true;
}

void fv_handshake_answer(void *handler, const fv_handshake *h, bool admitted, const char *stamp,
                         fovea_payload properties)
{
    const fovea_payload frames[] = {
        {h->sender, sizeof h->sender},
        {"", 0},
        {"1.0", 3},
        {h->id, h->id_length},
        {admitted ? "200" : "400", 3},
        {"", 0},
        {stamp, strlen(stamp)},
        properties,
    };
    for (size_t i = 0; i < FV_COUNT(frames); i++)
        zmq_send(handler, frames[i].data, frames[i].bytes, i + 1 < FV_COUNT(frames) ? ZMQ_SNDMORE : 0);
}

void fv_handshake_warn(const fv_handshake *h, double *warned_ms)
{
    if (fv_is_time_to_warn(warned_ms))
        fv_log(FV_LOG_WARNING, "turning away a client at %s: its key is not in curve_clients: %s",
               *h->address ? h->address : "this host", h->key);
}
