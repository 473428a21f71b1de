/* Sends replies without copying or blocking. libzmq borrows the header and the arrays, and hands each back
 * from one of its own threads when it has written it out, or when the connection has closed. */
#ifndef FV_SERVER_ZMQ_SEND_H
#define FV_SERVER_ZMQ_SEND_H

#include "server/support/mailbox.h"
#include "server/zmq/message.h"

/* Takes over `header`, and posts `done`, if there is one, once libzmq no longer needs the arrays. Returns
 * false, and does neither, if the client has gone, `header` is null or memory runs out. */
bool fv_send_reply(void *socket, fv_mailbox *mailbox, const fv_route *route, char *header,
                   const fovea_payload *arrays, size_t count, const fv_callback *done);

#endif
