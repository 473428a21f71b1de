#include "server/zmq/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "protocol/wire.h"
#include "server/zmq/zap.h"

enum { MAX_FRAMES = 4 + FV_WIRE_MAX_PAYLOADS }; /* with the routing id, the envelope and the header */

static bool make_room(fv_message *message)
{
    if (message->frame_count < message->frame_capacity)
        return true;
    const size_t capacity = FV_MAX(2 * message->frame_capacity, 8);
    zmq_msg_t *frames = malloc(capacity * sizeof *frames);
    if (!frames)
        return false;
    for (size_t i = 0; i < message->frame_count; i++) {
        zmq_msg_init(&frames[i]);
        zmq_msg_move(&frames[i], &message->frames[i]);
    }
    free(message->frames);
    message->frames = frames;
    message->frame_capacity = capacity;
    return true;
}

static bool receive_frames(void *socket, fv_message *message)
{
    if (!make_room(message))
        return false; /* a message cannot be refused without its envelope, so it stays in the queue */
    for (bool more = true; more;) {
        zmq_msg_t frame;
        zmq_msg_init(&frame);
        if (zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) < 0) {
            if (errno == EINTR)
                continue;
            return false;
        }
        more = zmq_msg_more(&frame);
        if (!message->flaw && message->frame_count == MAX_FRAMES)
            message->flaw = FOVEA_TOO_LARGE;
        if (!message->flaw && !make_room(message))
            message->flaw = FOVEA_INTERNAL;
        if (!message->flaw) {
            zmq_msg_init(&message->frames[message->frame_count]);
            zmq_msg_move(&message->frames[message->frame_count++], &frame);
        }
        zmq_msg_close(&frame);
    }
    return true;
}

static fovea_payload contents(zmq_msg_t *frame)
{
    return (fovea_payload){zmq_msg_data(frame), zmq_msg_size(frame)};
}

/* Tells the routing id, the envelope, the header and the payloads apart. */
static void split(fv_message *message)
{
    zmq_msg_t *frame = message->frames, *end = frame + message->frame_count;
    fv_route *route = &message->route;
    route->id_length = (uint8_t)zmq_msg_size(frame);
    memcpy(route->id, zmq_msg_data(frame++), route->id_length);

    const char *type = zmq_msg_gets(frame, "Socket-Type");
    message->lockstep = type && !strcmp(type, "REQ");
    if (zmq_msg_size(frame) == sizeof route->correlation && frame + 1 < end && !zmq_msg_size(frame + 1)) {
        memcpy(route->correlation, zmq_msg_data(frame), sizeof route->correlation);
        route->envelope = 2;
    } else {
        route->envelope = !zmq_msg_size(frame);
    }
    frame += route->envelope;
    if (frame < end)
        message->header = contents(frame++);

    const size_t count = (size_t)(end - frame);
    message->payloads = malloc((count + 1) * sizeof *message->payloads);
    if (!message->payloads)
        message->flaw = FOVEA_INTERNAL;
    if (count > FV_WIRE_MAX_PAYLOADS)
        message->flaw = FOVEA_TOO_LARGE;
    for (; message->payloads && frame < end; frame++) {
        message->payloads[message->payload_count++] = contents(frame);
        message->payload_bytes += zmq_msg_size(frame);
    }
}

bool fv_message_receive(fv_message *message, void *socket, fv_zap *zap)
{
    for (;;) {
        *message = (fv_message){0};
        const bool received = receive_frames(socket, message);
        const bool whole = received && message->frame_count >= 2 &&
                           zmq_msg_size(&message->frames[0]) <= sizeof message->route.id;
        fv_peer *peer = whole ? fv_zap_identify(zap, message->frames, message->frames + 1) : NULL;
        if (peer) {
            split(message);
            message->route.peer = fv_peer_hold(peer);
            return true;
        }
        fv_message_drop_frames(message);
        if (!received)
            return false;
    }
}

void fv_message_drop_frames(fv_message *message)
{
    for (size_t i = 0; i < message->frame_count; i++)
        zmq_msg_close(&message->frames[i]);
    free(message->frames);
    free(message->payloads);
    *message = (fv_message){.route = message->route};
}

void fv_message_free(fv_message *message)
{
    fv_message_drop_frames(message);
    if (message->route.peer)
        fv_peer_release(message->route.peer);
    message->route.peer = NULL;
}
