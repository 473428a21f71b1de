/* The connections behind the ROUTER socket: which are open, what waits to be written to each, and when one
 * must be cut.
 *
 * A ROUTER itself reveals only routing ids. Those cannot identify a client, because a client may choose its
 * own and a later connection may reuse it. So connections are known here by libzmq's own descriptors, which
 * the socket's monitor reports.
 *
 * Only the event loop calls this module, except for fv_peer_reply_written. */
#ifndef FV_SERVER_ZMQ_PEERS_H
#define FV_SERVER_ZMQ_PEERS_H

#include "config/config.h"
#include "server/support/metrics.h"

typedef struct fv_peers fv_peers;
/* One connection. The record outlives the connection for as long as somebody holds it. */
typedef struct fv_peer fv_peer;

/* How the layer above keeps a record of its own, the "client", for each connection. */
typedef struct fv_peer_hooks {
    /* Returns the client, or null if memory ran out, in which case the connection's messages are ignored. */
    void *(*opened)(void *user);
    /* May run inside any function that reads the monitor, which includes sending a reply. */
    void (*closed)(void *client, size_t unsent_replies);
    /* Runs after `closed`, once nobody holds the peer. */
    void (*released)(void *client);
    void *user;
} fv_peer_hooks;

/* Call this before binding `router`. The caller stops and closes *peers even after a failure. */
fovea_status fv_peers_open(const fv_config *config, fv_metrics *metrics, void *context, void *router,
                           fv_peers **peers, fovea_error *err);
/* Call this before the monitor is first read. */
void fv_peers_set_hooks(fv_peers *peers, const fv_peer_hooks *hooks);
/* Closes the monitor, and treats every connection as closed. Accepts null. */
void fv_peers_stop(fv_peers *peers, void *router);
/* Call this once no peer is held. Accepts null. */
void fv_peers_close(fv_peers *peers);

/* ---- All connections ---- */

/* When this ZeroMQ socket is readable, call fv_peers_serve. */
void *fv_peers_monitor(const fv_peers *peers);
/* Learns which connections have come and gone, and cuts those beyond max_connections. */
void fv_peers_serve(fv_peers *peers);
/* Cuts the connections whose clients have stopped reading. Call it every so often. `short_of_room` says
 * that requests have lately been refused for want of the memory that unread replies hold. */
void fv_peers_evict_stalled(fv_peers *peers, bool short_of_room);

size_t fv_peers_count(const fv_peers *peers);
/* How many connections have ever been accepted. */
uint64_t fv_peers_accepted(const fv_peers *peers);
/* The connection that has descriptor `fd`, if it is among the first `accepted` and has not been cut.
 * Otherwise null. */
fv_peer *fv_peers_find(const fv_peers *peers, int fd, uint64_t accepted);
/* Whether all that was sent to open connections has left libzmq and the kernel. */
bool fv_peers_flushed(fv_peers *peers);
/* Whether libzmq may still have a connection under a routing id that its client chose. */
bool fv_peers_have_chosen_ids(const fv_peers *peers);

/* ---- One connection ---- */

fv_peer *fv_peer_hold(fv_peer *peer);
void fv_peer_release(fv_peer *peer);
void *fv_peer_client(const fv_peer *peer);
/* Records that the client chose its own routing id. */
void fv_peer_mark_chosen_id(fv_peer *peer);
/* Closes the connection if it is open, which makes libzmq free the replies that wait for it. */
void fv_peer_cut(fv_peer *peer);

/* ---- Its replies. The caller holds the peer, and calls these in order for each reply. ---- */

/* Whether the connection is open and may be sent another reply. It is cut if too much waits for it already.
 * After true, its routing id cannot pass to another connection before the next send. */
bool fv_peer_can_send(fv_peer *peer);
/* `header_bytes` is the reply's memory apart from its arrays. */
void fv_peer_reply_queued(fv_peer *peer, size_t header_bytes);
/* libzmq is done with the reply. Its own threads call this, so that the count is exact when a client leaves.
 */
void fv_peer_reply_written(fv_peer *peer);
void fv_peer_reply_freed(fv_peer *peer, size_t header_bytes);

#endif
