/* The ROUTER socket: whole messages in, and replies out without copying or blocking. For one thread. */
#ifndef FV_SERVER_ZMQ_ROUTER_H
#define FV_SERVER_ZMQ_ROUTER_H

#include <fovea/fovea.h>

#include "config/config.h"
#include "server/support/mailbox.h"
#include "server/zmq/zap.h"

typedef struct fv_router {
    void *context, *socket;
    char endpoint[256]; /* as bound, with the port that was picked */
    fv_peers peers;
    fv_gate gate;
    fv_mailbox *mailbox;
    double stall_timeout_ms, next_eviction_ms;
    size_t unsent_header_bytes;
} fv_router;

/* The way back to a request's sender. */
typedef struct fv_route {
    fv_peer *peer;
    unsigned char id[255], correlation[4];
    uint8_t id_length;
    uint8_t envelope; /* frames before the header: none, an empty one, or `correlation` and an empty one */
} fv_route;

typedef struct fv_message {
    fv_route route; /* holds its peer */
    bool lockstep;  /* from a REQ socket, which takes one reply to each request */
    fovea_payload header;
    fovea_payload *payloads;
    size_t payload_count;
    uint64_t payload_bytes;
    fovea_status flaw; /* too many payloads, or too little memory to keep them */
    zmq_msg_t *frames;
    size_t frame_count, frame_capacity;
} fv_message;

/* Call with peers.metrics, peers.on_close and mailbox set. Close even after a failure, and then run the
 * mailbox. */
fovea_status fv_router_open(fv_router *router, const fv_config *config, fovea_error *err);
void fv_router_close(fv_router *router);

/* libzmq disconnects the sender of a larger frame, which then gets no explanation. */
int64_t fv_router_frame_cap(const fv_config *config);

/* False if no message is waiting. Otherwise the caller frees it. */
bool fv_router_receive(fv_router *router, fv_message *message);
/* Frees the header and payloads, and keeps the route. */
void fv_message_drop_frames(fv_message *message);
void fv_message_free(fv_message *message);

/* Sends `header`, a string from malloc that this frees, and the arrays. `done`, if there is one, runs on this
 * thread once they are no longer needed, perhaps before this returns. If the client has gone, or `header` is
 * null, the reply is counted as dropped. */
void fv_router_send(fv_router *router, const fv_route *route, char *header, const fovea_payload *arrays,
                    size_t count, const fv_note *done);

/* Disconnects clients that have stopped reading. Call it every so often. */
void fv_router_evict_stalled(fv_router *router);

#endif
