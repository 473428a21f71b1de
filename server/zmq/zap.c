/* Besides admitting a client, the answer to a handshake tells libzmq two things about the connection.
 *
 * The first is a stamp, which all the connection's frames then carry as their "User-Id": the number of
 * connections accepted so far, and the client's key. A frame also names its descriptor (ZMQ_SRCFD), but
 * descriptors are reused, perhaps while the old connection's frames are still queued. A frame that was
 * stamped before its descriptor was last accepted belongs to the old connection, and is dropped.
 *
 * The second is a routing id of our own. A ROUTER ignores for good a connection that chooses an id which is
 * in use, as a restarted client does while its old connection lingers. Our id prevents that only if it
 * arrives after the client's, because libzmq keeps the last that it hears, and without CURVE the client's may
 * still be on its way. So while any chosen id is in use, answers are held back for HOLD_MS. */
#include "server/zmq/zap.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/keys.h"
#include "server/zmq/access.h"

enum {
    HOLD_MS = 100,
    HANDSHAKES_IN_A_ROW = 64,
    LIBZMQ_ID_BYTES = 5, /* libzmq's ids and ours start with a zero byte, which a client's should not */
    OWN_ID_BYTES = 17,
};

typedef struct fv_handshake {
    uint8_t sender[LIBZMQ_ID_BYTES], id[32];
    size_t id_length;
    char address[64], key[FV_KEY_LENGTH + 1]; /* the key is empty without CURVE */
    double due_ms;
    STAILQ_ENTRY(fv_handshake) link;
} fv_handshake;

struct fv_zap {
    void *socket;
    fv_access *access;
    fv_peers *peers;
    fv_metrics *metrics;
    STAILQ_HEAD(, fv_handshake) held;
    double warned_ms;
};

static bool receive(void *socket, fv_handshake *h)
{
    enum { SENDER, DELIMITER, VERSION, ID, DOMAIN, ADDRESS, IDENTITY, MECHANISM, CREDENTIAL };
    *h = (fv_handshake){0};
    for (int index = 0, more = 1; more; index++) {
        uint8_t frame[sizeof h->address - 1];
        const int length = zmq_recv(socket, frame, sizeof frame, ZMQ_DONTWAIT);
        if (length < 0 || zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more}) != 0)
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

static bool admits(fv_zap *zap, const fv_handshake *h)
{
    if (fv_access_allows(zap->access, h->key))
        return true;
    zap->metrics->denied_keys++;
    if (fv_is_time_to_warn(&zap->warned_ms))
        fv_log(FV_LOG_WARNING, "turning away a client at %s: its key is not in curve_clients: %s",
               *h->address ? h->address : "this host", h->key);
    return false;
}

static void answer(fv_zap *zap, const fv_handshake *h)
{
    fv_peers_serve(zap->peers);
    char stamp[24 + sizeof h->key];
    snprintf(stamp, sizeof stamp, "%" PRIu64 " %s", fv_peers_accepted(zap->peers), h->key);

    /* The routing id, as a metadata property in the encoding of ZMTP. */
    struct {
        char name[9], value_length[4], value[OWN_ID_BYTES];
    } property = {"\x08Identity", {[3] = OWN_ID_BYTES}, {0}};
    randombytes_buf(property.value + 1, OWN_ID_BYTES - 1);

    const fovea_payload frames[] = {
        {h->sender, sizeof h->sender},
        {"", 0},
        {"1.0", 3},
        {h->id, h->id_length},
        {admits(zap, h) ? "200" : "400", 3},
        {"", 0},
        {stamp, strlen(stamp)},
        {&property, sizeof property},
    };
    for (size_t i = 0; i < FV_COUNT(frames); i++)
        zmq_send(zap->socket, frames[i].data, frames[i].bytes, i + 1 < FV_COUNT(frames) ? ZMQ_SNDMORE : 0);
}

void fv_zap_serve(fv_zap *zap)
{
    fv_handshake next, *held;
    for (int i = 0; i < HANDSHAKES_IN_A_ROW && receive(zap->socket, &next); i++) {
        held = fv_peers_have_chosen_ids(zap->peers) ? malloc(sizeof *held) : NULL;
        if (!held) {
            answer(zap, &next);
            continue;
        }
        *held = next;
        held->due_ms = fv_now_ms() + HOLD_MS;
        STAILQ_INSERT_TAIL(&zap->held, held, link);
    }
    while ((held = STAILQ_FIRST(&zap->held)) && held->due_ms <= fv_now_ms()) {
        STAILQ_REMOVE_HEAD(&zap->held, link);
        answer(zap, held);
        free(held);
    }
}

void *fv_zap_socket(const fv_zap *zap)
{
    return zap->socket;
}

void fv_zap_reload_keys(fv_zap *zap)
{
    fv_access_reload(zap->access);
}

bool fv_zap_is_holding(const fv_zap *zap)
{
    return !STAILQ_EMPTY(&zap->held);
}

fv_peer *fv_zap_identify(fv_zap *zap, zmq_msg_t *routing_id, const zmq_msg_t *frame)
{
    const char *stamp = zmq_msg_gets(frame, "User-Id");
    if (!stamp)
        return NULL;
    char *key;
    fv_peer *peer = fv_peers_find(zap->peers, zmq_msg_get(frame, ZMQ_SRCFD), strtoull(stamp, &key, 10));
    if (!peer)
        return NULL;
    if (!fv_access_allows(zap->access, key + 1)) {
        fv_log(FV_LOG_WARNING, "disconnecting a client whose key was revoked: %s", key + 1);
        fv_peer_cut(peer);
        return NULL;
    }
    const size_t length = zmq_msg_size(routing_id);
    if ((length != LIBZMQ_ID_BYTES && length != OWN_ID_BYTES) || *(const char *)zmq_msg_data(routing_id))
        fv_peer_mark_chosen_id(peer);
    return peer;
}

fovea_status fv_zap_open(const fv_config *config, fv_metrics *metrics, fv_peers *peers, void *context,
                         void *router, fv_zap **zap, fovea_error *err)
{
    fv_zap *self = *zap = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_zap){.socket = zmq_socket(context, ZMQ_ROUTER), .peers = peers, .metrics = metrics};
    STAILQ_INIT(&self->held);
    if (!self->socket || zmq_bind(self->socket, "inproc://zeromq.zap.01") != 0 ||
        zmq_setsockopt(router, ZMQ_ZAP_DOMAIN, "fovea", 5) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot guard the socket: %s", zmq_strerror(zmq_errno()));
    return fv_access_open(config, router, &self->access, err);
}

void fv_zap_close(fv_zap *zap)
{
    if (!zap)
        return;
    for (fv_handshake *held; (held = STAILQ_FIRST(&zap->held));) {
        STAILQ_REMOVE_HEAD(&zap->held, link);
        free(held);
    }
    zmq_close(zap->socket);
    fv_access_close(zap->access);
    free(zap);
}
