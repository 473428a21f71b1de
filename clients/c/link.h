/* One connection to one server. libzmq would reconnect silently, perhaps to another model, and say nothing
 * of the requests that it lost. A link never reconnects: it reports that it broke. */
#ifndef FV_CLIENTS_C_LINK_H
#define FV_CLIENTS_C_LINK_H

#include <zmq.h>

#include "protocol/keys.h"

/* The ZeroMQ context and the keys, which all of a client's links share. */
typedef struct fv_connector {
    void *context;
    fv_key_pair server, own; /* empty without CURVE */
    uint64_t links_made;
} fv_connector;

typedef struct fv_link {
    void *socket, *monitor; /* null while closed */
    int fds[2];      /* of those two; edge-triggered, so sleep on them only while `needs_poll` is clear */
    bool needs_poll; /* a message may wait; cleared when fv_link_take finds none */
    bool encrypted;
    fovea_error broken; /* why it broke; FOVEA_BAD_REQUEST means that trying again cannot help */
} fv_link;

/* The paths may be null. Close the connector even after a failure, but only after its links. */
fovea_status fv_connector_open(fv_connector *connector, const char *server_key, const char *client_key,
                               fovea_error *err);
void fv_connector_close(fv_connector *connector);

/* A failure to open or to send sets `broken`. */
void fv_link_open(fv_link *link, fv_connector *connector, const char *address);
void fv_link_close(fv_link *link);

/* Queues a message, which shares the payloads' bytes. */
void fv_link_send(fv_link *link, const char *header, zmq_msg_t *payloads, size_t count);

/* Takes a message's first frame, if one waits. It also notices a lost connection and sets `broken`, but still
 * gives the messages that arrived before the loss. */
bool fv_link_take(fv_link *link, zmq_msg_t *first);
/* Takes the frames after `first`. Returns their number, of which the first `room` are in `frames`. */
size_t fv_link_take_rest(fv_link *link, const zmq_msg_t *first, zmq_msg_t *frames, size_t room);

#endif
