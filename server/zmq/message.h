/* A request as it comes off the ROUTER socket. Its frames are:
 *
 *     routing id | envelope (0 to 2 frames) | header | payloads ...
 *
 * The header and the payloads point into libzmq's own frames, so nothing is copied. */
#ifndef FV_SERVER_ZMQ_MESSAGE_H
#define FV_SERVER_ZMQ_MESSAGE_H

#include <fovea/fovea.h>

#include "server/zmq/peers.h"

/* The way back to a request's sender. */
typedef struct fv_route {
    fv_peer *peer;
    unsigned char id[255], correlation[4];
    uint8_t id_length;
    uint8_t envelope; /* frames before the header: none, an empty one, or `correlation` and an empty one */
} fv_route;

/* May be moved by assignment. */
typedef struct fv_message {
    fv_route route; /* holds its peer */
    bool lockstep;  /* it came from a REQ socket, which takes only one reply to each request */
    fovea_payload header;
    fovea_payload *payloads;
    size_t payload_count;
    uint64_t payload_bytes;
    fovea_status flaw; /* FOVEA_TOO_LARGE if it had too many payloads, FOVEA_INTERNAL if memory ran out */

    struct zmq_msg_t *frames;
    size_t frame_count, frame_capacity;
} fv_message;

struct fv_zap;

/* Takes the next message whose sender is still connected, for the caller to free. False if none is waiting.
 */
bool fv_message_receive(fv_message *message, void *socket, struct fv_zap *zap);
/* Frees the header and the payloads, and keeps the route. */
void fv_message_drop_frames(fv_message *message);
/* Accepts a zeroed message. */
void fv_message_free(fv_message *message);

#endif
