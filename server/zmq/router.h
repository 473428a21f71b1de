/* The ZeroMQ ROUTER socket: whole messages in, and replies out. No file outside this folder calls libzmq.
 * Only the event loop calls this module. */
#ifndef FV_SERVER_ZMQ_ROUTER_H
#define FV_SERVER_ZMQ_ROUTER_H

#include <poll.h>

#include "config/config.h"
#include "server/support/mailbox.h"
#include "server/zmq/message.h"
#include "server/zmq/peers.h"

typedef struct fv_router fv_router;

enum { FV_ROUTER_MAX_OTHERS = 4 };

/* Binds config->bind. The caller stops and closes *router even after a failure. */
fovea_status fv_router_open(const fv_config *config, fv_mailbox *mailbox, fv_metrics *metrics,
                            fv_router **router, fovea_error *err);
/* Closes every connection and the socket. Replies that were still waiting post their callbacks, and later
 * ones are dropped. Accepts null. */
void fv_router_stop(fv_router *router);
/* Call this once those callbacks have run and every message has been freed. Accepts null. */
void fv_router_close(fv_router *router);

/* The endpoint as it was bound, with the port that was picked. */
const char *fv_router_endpoint(const fv_router *router);
fv_peers *fv_router_peers(const fv_router *router);
/* Reads the allow-list of clients' keys again. */
void fv_router_reload_keys(fv_router *router);
/* The largest frame that libzmq takes. It disconnects the sender of a larger one, without an explanation. */
int64_t fv_router_frame_cap(const fv_router *router);

/* Waits up to `wait_ms` for a message, if `reading`, or for input on any of the `others`, whose `revents` it
 * sets. A negative descriptor is ignored. Connections and handshakes are dealt with here. Returns whether a
 * message is waiting. */
bool fv_router_poll(fv_router *router, struct pollfd *others, size_t count, long wait_ms, bool reading);

/* False if no message is waiting. Otherwise the caller frees it. */
bool fv_router_receive(fv_router *router, fv_message *message);

/* Sends `header`, a string from malloc that this frees, and the arrays. `done`, if there is one, runs on the
 * event loop once the arrays are no longer needed, perhaps before this returns. If the client has gone, or
 * `header` is null, the reply is counted as dropped. The peers' `closed` hook may run meanwhile. */
void fv_router_send(fv_router *router, const fv_route *route, char *header, const fovea_payload *arrays,
                    size_t count, const fv_callback *done);

#endif
