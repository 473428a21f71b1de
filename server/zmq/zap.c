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
#include "server/zmq/access.h"
#include "server/zmq/handshake.h"

enum {
    HOLD_MS = 100,
    HANDSHAKES_IN_A_ROW = 64,
    OWN_ID_BYTES = 17, /* libzmq's ids and ours start with a zero byte, which a client's should not */
};

typedef struct held_handshake {
    fv_handshake handshake;
    double due_ms;
    STAILQ_ENTRY(held_handshake) link;
} held_handshake;

struct fv_zap {
    void *socket;
    fv_access *access;
    fv_peers *peers;
    fv_metrics *metrics;
    STAILQ_HEAD(, held_handshake) held;
    double warned_ms;
};

static bool admits(fv_zap *zap, const fv_handshake *h)
{
    if (fv_access_allows(zap->access, h->key))
        return true;
    zap->metrics->denied_keys++;
    fv_handshake_warn(h, &zap->warned_ms);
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

    fv_handshake_answer(zap->socket, h, admits(zap, h), stamp, (fovea_payload){&property, sizeof property});
}

void fv_zap_serve(fv_zap *zap)
{
    fv_handshake next;
    held_handshake *held;
    for (int i = 0; i < HANDSHAKES_IN_A_ROW && fv_handshake_receive(zap->socket, &next); i++) {
        held = fv_peers_have_chosen_ids(zap->peers) ? malloc(sizeof *held) : NULL;
        if (!held) {
            answer(zap, &next);
            continue;
        }
        held->handshake = next;
        held->due_ms = fv_now_ms() + HOLD_MS;
        STAILQ_INSERT_TAIL(&zap->held, held, link);
    }
    while ((held = STAILQ_FIRST(&zap->held)) && held->due_ms <= fv_now_ms()) {
        STAILQ_REMOVE_HEAD(&zap->held, link);
        answer(zap, &held->handshake);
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
    if ((length != FV_LIBZMQ_ID_BYTES && length != OWN_ID_BYTES) || *(const char *)zmq_msg_data(routing_id))
        fv_peer_mark_chosen_id(peer);
    return peer;
}

fovea_status fv_zap_open(const fv_config *config, fv_metrics *metrics, fv_peers *peers, void *context,
                         void *router, fv_zap **zap, fovea_error *err)
{
    fv_zap *self = *zap = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_zap){.peers = peers, .metrics = metrics};
    STAILQ_INIT(&self->held);
    FV_TRY(fv_handshakes_listen(context, router, &self->socket, err));
    return fv_access_open(config, router, &self->access, err);
}

void fv_zap_close(fv_zap *zap)
{
    if (!zap)
        return;
    for (held_handshake *held; (held = STAILQ_FIRST(&zap->held));) {
        STAILQ_REMOVE_HEAD(&zap->held, link);
        free(held);
    }
    zmq_close(zap->socket);
    fv_access_close(zap->access);
    free(zap);
}
