/* Answers each connection's handshake (ZAP, ZeroMQ's RFC 27), and tells whose a frame is. */
#ifndef FV_SERVER_ZMQ_ZAP_H
#define FV_SERVER_ZMQ_ZAP_H

#include "server/zmq/access.h"
#include "server/zmq/peers.h"

typedef struct fv_gate {
    void *socket;
    fv_access access;
    fv_peers *peers;
    STAILQ_HEAD(, fv_handshake) held;
    double warned_ms;
} fv_gate;

/* Call before binding `router`. Close even after a failure. */
fovea_status fv_gate_open(fv_gate *gate, const fv_config *config, fv_peers *peers, void *context,
                          void *router, fovea_error *err);
void fv_gate_close(fv_gate *gate);

/* Call it when the socket is readable, and every few milliseconds while fv_gate_is_holding. */
void fv_gate_serve(fv_gate *gate);
bool fv_gate_is_holding(const fv_gate *gate);

/* The connection that a message came through, or null if that has closed or its key was revoked. */
fv_peer *fv_gate_identify(fv_gate *gate, zmq_msg_t *routing_id, const zmq_msg_t *frame);

#endif
