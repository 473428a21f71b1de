/* Besides admitting a client, the answer to a handshake tells libzmq two things about the connection.
 *
 * A stamp, which its frames then carry: the number of connections accepted so far, and the client's key.
 * Frames name their descriptor, but descriptors are reused, perhaps while the old connection's frames are
 * still queued. A frame stamped before its descriptor was last accepted is an old one's.
 *
 * A routing id of our own. A ROUTER ignores for good a connection that chooses an id which is in use, as a
 * restarted client does while its old connection lingers. But libzmq keeps whichever id it hears last, and
 * without CURVE the client's may still be on its way. So while a chosen id is in use, answers wait a little.
 */
#include "server/zmq/zap.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    HOLD_MS = 100,
    HANDSHAKES_IN_A_ROW = 64,
    LIBZMQ_ID_BYTES = 5, /* its ids and ours start with a zero, which clients' should not */
    OWN_ID_BYTES = 17,
};

typedef struct fv_handshake {
    uint8_t sender[LIBZMQ_ID_BYTES], id[32];
    size_t id_length;
    char address[64], key[FV_KEY_LENGTH + 1]; /* the key is empty without CURVE */
    double due_ms;
    STAILQ_ENTRY(fv_handshake) link;
} fv_handshake;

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

static bool admits(fv_gate *gate, const fv_handshake *h)
{
    if (fv_access_allows(&gate->access, h->key))
        return true;
    gate->peers->metrics->denied_keys++;
    if (fv_is_time_to_warn(&gate->warned_ms))
        fv_log(FV_LOG_WARNING, "turning away a client at %s: its key is not in curve_clients: %s",
               *h->address ? h->address : "this host", h->key);
    return false;
}

static void answer(fv_gate *gate, const fv_handshake *h)
{
    fv_peers_serve(gate->peers);
    char stamp[24 + sizeof h->key];
    snprintf(stamp, sizeof stamp, "%" PRIu64 " %s", gate->peers->accepted, h->key);

    struct {
        char name[9], value_length[4], value[OWN_ID_BYTES];
    } property = {"\x08Identity", {[3] = OWN_ID_BYTES}, {0}};
    randombytes_buf(property.value + 1, OWN_ID_BYTES - 1);

    const fovea_payload frames[] = {
        {h->sender, sizeof h->sender},
        {"", 0},
        {"1.0", 3},
        {h->id, h->id_length},
        {admits(gate, h) ? "200" : "400", 3},
        {"", 0},
        {stamp, strlen(stamp)},
        {&property, sizeof property},
    };
    for (size_t i = 0; i < FV_COUNT(frames); i++)
        zmq_send(gate->socket, frames[i].data, frames[i].bytes, i + 1 < FV_COUNT(frames) ? ZMQ_SNDMORE : 0);
}

void fv_gate_serve(fv_gate *gate)
{
    fv_handshake next, *held;
    for (int i = 0; i < HANDSHAKES_IN_A_ROW && receive(gate->socket, &next); i++) {
        held = fv_peers_have_chosen_ids(gate->peers) ? malloc(sizeof *held) : NULL;
        if (!held) {
            answer(gate, &next);
            continue;
        }
        *held = next;
        held->due_ms = fv_now_ms() + HOLD_MS;
        STAILQ_INSERT_TAIL(&gate->held, held, link);
    }
    while ((held = STAILQ_FIRST(&gate->held)) && held->due_ms <= fv_now_ms()) {
        STAILQ_REMOVE_HEAD(&gate->held, link);
        answer(gate, held);
        free(held);
    }
}

bool fv_gate_is_holding(const fv_gate *gate)
{
    return !STAILQ_EMPTY(&gate->held);
}

fv_peer *fv_gate_identify(fv_gate *gate, zmq_msg_t *routing_id, const zmq_msg_t *frame)
{
    fv_peer *peer = fv_peers_find(gate->peers, zmq_msg_get(frame, ZMQ_SRCFD));
    const char *stamp = zmq_msg_gets(frame, "User-Id");
    char *key;
    if (!peer || peer->cut || !stamp || peer->serial > strtoull(stamp, &key, 10))
        return NULL;
    if (!fv_access_allows(&gate->access, key + 1)) {
        fv_log(FV_LOG_WARNING, "disconnecting a client whose key was revoked: %s", key + 1);
        fv_peers_cut(gate->peers, peer);
        return NULL;
    }
    const size_t length = zmq_msg_size(routing_id);
    if ((length != LIBZMQ_ID_BYTES && length != OWN_ID_BYTES) || *(const char *)zmq_msg_data(routing_id))
        fv_peers_note_chosen_id(gate->peers, peer);
    return peer;
}

fovea_status fv_gate_open(fv_gate *gate, const fv_config *config, fv_peers *peers, void *context,
                          void *router, fovea_error *err)
{
    *gate = (fv_gate){.socket = zmq_socket(context, ZMQ_ROUTER), .peers = peers};
    STAILQ_INIT(&gate->held);
    if (!gate->socket || zmq_bind(gate->socket, "inproc://zeromq.zap.01") != 0 ||
        zmq_setsockopt(router, ZMQ_ZAP_DOMAIN, "fovea", 5) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot guard the socket: %s", zmq_strerror(zmq_errno()));
    return fv_access_open(&gate->access, config, router, err);
}

void fv_gate_close(fv_gate *gate)
{
    for (fv_handshake *held; (held = STAILQ_FIRST(&gate->held));) {
        STAILQ_REMOVE_HEAD(&gate->held, link);
        free(held);
    }
    zmq_close(gate->socket);
    fv_access_close(&gate->access);
}
