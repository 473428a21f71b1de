/* A client's replicas: which exist, which serve the right model, and which should get the next request. */
#ifndef FV_CLIENTS_C_FLEET_H
#define FV_CLIENTS_C_FLEET_H

#include "clients/c/replica.h"

typedef struct fv_fleet fv_fleet;

/* Connects to nothing until fv_fleet_tend. `policy` must outlive the fleet. */
fovea_status fv_fleet_open(const fovea_client_options *options, const fv_retry_policy *policy,
                           fv_fleet **fleet, fovea_error *err);
/* Accepts null. */
void fv_fleet_close(fv_fleet *fleet);

/* The replicas, in any state. Only fv_fleet_tend adds, frees or reorders them. */
size_t fv_fleet_size(const fv_fleet *fleet);
fv_replica *fv_fleet_replica(const fv_fleet *fleet, size_t index);
size_t fv_fleet_ready_count(const fv_fleet *fleet);
/* What the first replica to become ready said of itself. It is all zero until then. */
const fovea_server_info *fv_fleet_info(const fv_fleet *fleet);
/* The model that the client was opened for. Null if that is the servers' first. */
const char *fv_fleet_model(const fv_fleet *fleet);

/* Takes up new addresses, and connects, pings or disconnects each replica as is due. The exchanges of those
 * that it disconnects move to `orphans`, with the reason as their error. Returns when to call again. */
double fv_fleet_tend(fv_fleet *fleet, fv_exchanges *orphans);
/* Sleeps until a link may have news, or until `until_ms`. Returns false if a signal ended the sleep. */
bool fv_fleet_wait(fv_fleet *fleet, double until_ms);

/* Learns from a replica's message. If that is a final answer, `answered` has it decoded, and still has
 * its request. Otherwise it is null. */
void fv_fleet_observe(fv_fleet *fleet, fv_replica *replica, json_t *header, const fv_exchange *answered);

/* Whether the replica is ready, and has the model with its pinned fingerprint. `model` is null for the
 * servers' first. */
bool fv_fleet_may_use(const fv_fleet *fleet, const fv_replica *replica, const char *model);
/* Returns the least loaded of those that has room, or null if there is none. An impatient client falls back
 * on one without room. A model's first request pins its fingerprint, to that of a ready replica. */
fv_replica *fv_fleet_choose(fv_fleet *fleet, const char *model);
bool fv_fleet_has_room(const fv_fleet *fleet);

/* Whether every replica has answered or failed at least once. */
bool fv_fleet_all_reported(const fv_fleet *fleet);
/* Fails with FOVEA_MISMATCH if a replica serves another fingerprint than the first did. */
fovea_status fv_fleet_check_agreement(const fv_fleet *fleet, fovea_error *err);
/* Fails with FOVEA_MISMATCH if replicas are ready, and none may be used for the model. */
fovea_status fv_fleet_check_model(const fv_fleet *fleet, const char *model, fovea_error *err);
/* Says why no replica is ready. The status is FOVEA_DEADLINE if waiting may help. */
fovea_status fv_fleet_explain(const fv_fleet *fleet, fovea_error *err);

#endif
