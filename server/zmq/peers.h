/* The connections behind a ROUTER socket, which itself tells only their routing ids. Those cannot identify a
 * client: it may choose its own, and a later connection may reuse it. */
#ifndef FV_SERVER_ZMQ_PEERS_H
#define FV_SERVER_ZMQ_PEERS_H

#include <sys/queue.h>
#include <zmq.h>

#include "base/error.h"
#include "server/support/metrics.h"

/* One connection. It outlives its closing for as long as somebody holds it. */
typedef struct fv_peer {
    int fd; /* libzmq's; -1 once it has closed */
    uint64_t serial;
    int holds;
    bool excess; /* came when the limit was reached */
    bool cut, chose_id;

    /* The router's: replies that are not yet written out. */
    _Atomic size_t unsent; /* libzmq's threads lower it, so it is exact when a client leaves */
    size_t unsent_header_bytes;
    double last_sent_ms;
    int64_t acknowledged; /* bytes, when fv_peers_is_reading last looked */

    /* The front's: admitted requests, and their bytes. */
    LIST_HEAD(, fv_task) tasks;
    STAILQ_HEAD(, fv_task) unplanned; /* those of them that wait for a worker; the first has one */
    size_t task_count;
    uint64_t share;
} fv_peer;

typedef struct fv_peers {
    void *monitor; /* when it is readable, call fv_peers_serve */
    fv_peer **by_fd;
    size_t capacity, count, limit;
    uint64_t accepted;
    bool has_excess;
    double warned_ms;
    size_t chosen_ids;
    double chosen_until_ms;
    fv_metrics *metrics;
    void (*on_close)(fv_peer *peer);
} fv_peers;

/* Call before binding `router`, with `limit`, `metrics` and `on_close` set. Close even after a failure. */
fovea_status fv_peers_open(fv_peers *peers, void *context, void *router, fovea_error *err);
void fv_peers_close(fv_peers *peers, void *router);

/* Learns which connections have come and gone, and cuts those beyond the limit. */
void fv_peers_serve(fv_peers *peers);
/* Learns which connections have closed. A routing id cannot pass to another between this and the next send.
 */
void fv_peers_update(fv_peers *peers);
/* The open connection that has this descriptor, or null. */
fv_peer *fv_peers_find(const fv_peers *peers, int fd);
/* Closes a connection, which frees the replies that wait for it. */
void fv_peers_cut(fv_peers *peers, fv_peer *peer);
/* Whether a TCP client, which the caller holds, has taken any bytes since the last call. */
bool fv_peers_is_reading(fv_peers *peers, fv_peer *peer);
/* Whether all that was sent to open connections has left libzmq and the kernel. */
bool fv_peers_flushed(fv_peers *peers);

/* Whether libzmq may still have a connection under a routing id that its client chose. */
bool fv_peers_have_chosen_ids(const fv_peers *peers);
void fv_peers_note_chosen_id(fv_peers *peers, fv_peer *peer);

/* Spaces out warnings about clients that are turned away, since they try again ten times a second. */
bool fv_is_time_to_warn(double *warned_ms);

fv_peer *fv_peer_hold(fv_peer *peer);
void fv_peer_release(fv_peer *peer);

#endif
