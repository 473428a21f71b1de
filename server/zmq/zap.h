/* The ZAP handler (ZeroMQ's RFC 27). It admits or refuses each connection during its handshake, and later
 * tells which connection a message came through. */
#ifndef FV_SERVER_ZMQ_ZAP_H
#define FV_SERVER_ZMQ_ZAP_H

#include <zmq.h>

#include "server/zmq/peers.h"

typedef struct fv_zap fv_zap;

/* Call this before binding `router`. The caller closes *zap even after a failure. */
fovea_status fv_zap_open(const fv_config *config, fv_metrics *metrics, fv_peers *peers, void *context,
                         void *router, fv_zap **zap, fovea_error *err);
/* Accepts null. */
void fv_zap_close(fv_zap *zap);

/* Call fv_zap_serve when this ZeroMQ socket is readable, and every few milliseconds while fv_zap_is_holding
 * says that the answer to a handshake is being delayed. */
void *fv_zap_socket(const fv_zap *zap);
bool fv_zap_is_holding(const fv_zap *zap);
void fv_zap_serve(fv_zap *zap);

/* Reads the allow-list again. A client whose key has gone is disconnected at its next message. */
void fv_zap_reload_keys(fv_zap *zap);

/* The connection that a message came through, given its first two frames. Null if that connection has closed,
 * or if its key was revoked. */
fv_peer *fv_zap_identify(fv_zap *zap, zmq_msg_t *routing_id, const zmq_msg_t *frame);

#endif
