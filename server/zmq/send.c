#include "server/zmq/send.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

/* A reply whose memory libzmq still needs. */
typedef struct pending_reply {
    atomic_size_t
        holds; /* one for each frame that libzmq has borrowed, and one while frames are being added */
    fv_mailbox *mailbox;
    fv_peer *peer;
    char *header;
    size_t header_bytes; /* includes this struct and libzmq's own records */
    fv_callback released, done;
} pending_reply;

static void free_reply(void *subject)
{
    pending_reply *reply = subject;
    if (reply->done.run)
        reply->done.run(reply->done.subject);
    fv_peer_reply_freed(reply->peer, reply->header_bytes);
    fv_peer_release(reply->peer);
    free(reply->header);
    free(reply);
}

/* Runs on any thread. */
static void release_frame(void *data, void *hint)
{
    (void)data;
    pending_reply *reply = hint;
    (void)atomic_load(&reply->holds); /* shows ThreadSanitizer the hand-over that libzmq hides from it */
    if (atomic_fetch_sub(&reply->holds, 1) == 1) {
        fv_peer_reply_written(reply->peer);
        fv_mailbox_post(reply->mailbox, &reply->released);
    }
}

static bool send_copy(void *socket, const void *data, size_t bytes, bool more)
{
    int sent;
    while ((sent = zmq_send(socket, data, bytes, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0))) < 0 &&
           errno == EINTR)
        continue;
    return sent >= 0;
}

static void send_lent(void *socket, pending_reply *reply, const void *data, size_t bytes, bool more)
{
    zmq_msg_t frame;
    if (!bytes || zmq_msg_init_data(&frame, (void *)data, bytes, release_frame, reply) != 0) {
        send_copy(socket, data, bytes, more);
        return;
    }
    atomic_fetch_add(&reply->holds, 1);
    while (zmq_msg_send(&frame, socket, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0 && errno == EINTR)
        continue;
    zmq_msg_close(&frame);
}

/* Sends the routing id and the envelope. Once libzmq has taken the id, it takes the rest of the message too.
 */
static bool begin_reply(void *socket, const fv_route *route)
{
    if (!fv_peer_can_send(route->peer) || !send_copy(socket, route->id, route->id_length, true))
        return false;
    if (route->envelope == 2)
        send_copy(socket, route->correlation, sizeof route->correlation, true);
    if (route->envelope)
        send_copy(socket, "", 0, true);
    return true;
}

bool fv_send_reply(void *socket, fv_mailbox *mailbox, const fv_route *route, char *header,
                   const fovea_payload *arrays, size_t count, const fv_callback *done)
{
    pending_reply *reply = header ? malloc(sizeof *reply) : NULL;
    if (!reply) {
        fv_peer_cut(route->peer); /* or its client would wait for an answer that never comes */
        return false;
    }
    if (!begin_reply(socket, route)) {
        free(reply);
        return false;
    }

    const size_t length = strlen(header);
    *reply = (pending_reply){.holds = 1,
                             .mailbox = mailbox,
                             .peer = fv_peer_hold(route->peer),
                             .header = header,
                             .header_bytes = length + sizeof *reply + 4 * sizeof(zmq_msg_t),
                             .released = {free_reply, reply},
                             .done = done ? *done : (fv_callback){0}};
    fv_peer_reply_queued(reply->peer, reply->header_bytes);

    send_lent(socket, reply, header, length, count > 0);
    for (size_t i = 0; i < count; i++)
        send_lent(socket, reply, arrays[i].data, arrays[i].bytes, i + 1 < count);
    release_frame(NULL, reply);
    return true;
}
