/* One server as the client sees it: the connection, the requests in flight there, and its load.
 *
 *     DOWN -> CONNECTING -> READY -> DRAINING        Any of them becomes DOWN when the link breaks. */
#ifndef FV_CLIENTS_C_REPLICA_H
#define FV_CLIENTS_C_REPLICA_H

#include "clients/c/exchange.h"
#include "clients/c/link.h"
#include "clients/c/policy.h"

typedef enum fv_replica_state {
    FV_REPLICA_DOWN,
    FV_REPLICA_CONNECTING, /* it has not yet answered its first `info` */
    FV_REPLICA_READY,
    FV_REPLICA_DRAINING, /* it finishes the requests that it has, and takes no more */
} fv_replica_state;

typedef struct fv_replica fv_replica;

/* A new replica is down, and due to connect. `ping` is the header that asks for its `info`. That and `policy`
 * must outlive it. Returns null if memory ran out. */
fv_replica *fv_replica_create(const char *address, const char *ping, const fv_retry_policy *policy);
/* Does not touch the exchanges in flight. */
void fv_replica_free(fv_replica *replica);

const char *fv_replica_address(const fv_replica *replica);
fv_replica_state fv_replica_get_state(const fv_replica *replica);
/* Why it last went down. The status is FOVEA_OK if it never did, or has been ready since. */
const fovea_error *fv_replica_last_error(const fv_replica *replica);
fv_link *fv_replica_link(fv_replica *replica);
/* Null unless the server shares memory with this client. */
fv_region_pool *fv_replica_regions(fv_replica *replica);

/* The fingerprint of one of its models, as a JSON string. Null if it has no such model. */
json_t *fv_replica_fingerprint(const fv_replica *replica, const char *model);

/* ---- The connection ---- */

/* Connects or pings if that is due, and marks the link broken if the server is silent or has drained. Silence
 * counts only if `others_ready`, since otherwise the requests have nowhere better to go. Returns when to call
 * again. */
double fv_replica_tend(fv_replica *replica, fv_connector *connector, bool others_ready, double now_ms);
/* Starts using a connecting replica, given its `info`. */
void fv_replica_set_ready(fv_replica *replica, const json_t *info, bool shared_memory);
/* Closes the broken link, and moves the exchanges in flight to `orphans` with the reason as their error. */
void fv_replica_disconnect(fv_replica *replica, fv_exchanges *orphans, double now_ms);
/* Whether it has been disconnected since its last successful request. */
bool fv_replica_is_failing(const fv_replica *replica);
/* If it is down, ends its pause before the next connection. */
void fv_replica_reconnect_now(fv_replica *replica, double now_ms);

/* ---- Requests in flight. An exchange is attached to one replica from its sending to its answer. ---- */

void fv_replica_attach(fv_replica *replica, fv_exchange *exchange);
void fv_replica_detach(fv_exchange *exchange);
/* Returns null if no attached exchange has this id. */
fv_exchange *fv_replica_find(const fv_replica *replica, const char *id);

/* ---- Load ---- */

/* Learns from a message. `reply` is its decoded form if it is a request's final answer, and otherwise null.
 * `patches_per_request` is the size of our typical request, or 0 while that is unknown. */
void fv_replica_observe(fv_replica *replica, const json_t *header, const fovea_reply *reply,
                        double patches_per_request);
/* Whether it is ready, and not held back by a recent `busy`. */
bool fv_replica_has_room(const fv_replica *replica, double now_ms);
/* Our requests in flight, plus the estimate of other clients' work there, counted in requests like ours. */
double fv_replica_load(const fv_replica *replica);
/* Lowers that estimate. */
void fv_replica_decay_backlog(fv_replica *replica, double requests);

#endif
