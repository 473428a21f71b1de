/* The messages of ZAP (ZeroMQ's RFC 27), by which libzmq asks whether to admit a connection. */
#ifndef FV_SERVER_ZMQ_HANDSHAKE_H
#define FV_SERVER_ZMQ_HANDSHAKE_H

#include <fovea/fovea.h>

#include "base/error.h"
#include "protocol/keys.h"

enum { FV_LIBZMQ_ID_BYTES = 5 }; /* of a routing id that libzmq makes up */

typedef struct fv_handshake {
    uint8_t sender[FV_LIBZMQ_ID_BYTES], id[32];
    size_t id_length;
    char address[64], key[FV_KEY_LENGTH + 1]; /* the key is empty without CURVE */
} fv_handshake;

/* Makes the socket to which the handshakes of `guarded` come. Call it before binding that. The caller closes
 * *handler, unless it is null, even after a failure. */
fovea_status fv_handshakes_listen(void *context, void *guarded, void **handler, fovea_error *err);

/* False if none is waiting. */
bool fv_handshake_receive(void *handler, fv_handshake *h);
/* The connection's frames will carry `stamp` as their "User-Id". `properties` are in the encoding of ZMTP. */
void fv_handshake_answer(void *handler, const fv_handshake *h, bool admitted, const char *stamp,
                         fovea_payload properties);
/* Logs that its key was refused, unless another was a moment ago. *warned_ms starts at zero. */
void fv_handshake_warn(const fv_handshake *h, double *warned_ms);

#endif
