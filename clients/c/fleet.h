/* A client's replicas: which exist, which are well and serve the right model, and which has least to do. */
#ifndef FV_CLIENTS_C_FLEET_H
#define FV_CLIENTS_C_FLEET_H

#include "clients/c/link.h"
#include "clients/c/resolver.h"

typedef enum fv_replica_state {
    FV_REPLICA_DOWN,
    FV_REPLICA_GREETING, /* its first `info` is on the way */
    FV_REPLICA_READY,
    FV_REPLICA_LEAVING, /* finishes what it has, and takes no more */
} fv_replica_state;

typedef struct fv_replica {
    char address[FV_ENDPOINT_SIZE];
    bool listed; /* by the latest look-up */
    fv_replica_state state;
    fv_link link;
    fv_region_pool *regions;
    fovea_error trouble; /* why it last went down; cleared once it is ready */
    double due_ms;       /* down: when to try again; greeting: when to give up */
    double redial_ms;
    double heard_ms, asked_ms; /* its last message; the `info` that it owes since, or 0 */

    fv_exchanges in_flight;
    size_t in_flight_count, in_flight_bytes;
    double backlog;             /* other clients' work there, in requests like ours */
    double window;              /* requests that it will take at once */
    double resume_ms, pause_ms; /* after `busy` */
} fv_replica;

typedef struct fv_fleet {
    fovea_client_options options; /* with defaults, but without its strings */
    fv_connector connector;
    fv_resolver *resolver;
    fv_replica *replicas[FV_MAX_REPLICAS];
    size_t count, turn;
    fovea_error lookup_trouble;

    char *fingerprint; /* that every replica must have; null until one is known */
    json_t *info_header;
    fovea_server_info info;
    char info_address[FV_ENDPOINT_SIZE];
    double patches_per_request;
} fv_fleet;

/* Close it even after a failure. */
fovea_status fv_fleet_open(fv_fleet *fleet, const fovea_client_options *options, fovea_error *err);
void fv_fleet_close(fv_fleet *fleet);

/* Dials, probes and drops replicas as is due. The requests of those that it drops move to `orphans`, with the
 * reason as their error. Lowers *wake_ms to when there is more to do. */
void fv_fleet_tend(fv_fleet *fleet, fv_exchanges *orphans, double *wake_ms);
/* Sleeps until a link stirs, or until then. False if a signal came. */
bool fv_fleet_wait(fv_fleet *fleet, double until_ms);

/* Learns from a message of the replica's, which answers `exchange` or, if that is null, no request. */
void fv_fleet_hear(fv_fleet *fleet, fv_replica *replica, json_t *header, const fv_exchange *exchange);

/* The least loaded replica that has room, or if `insist` is set, that is ready at all. Null if there is none.
 */
fv_replica *fv_fleet_choose(fv_fleet *fleet, bool insist);
bool fv_fleet_has_room(const fv_fleet *fleet);
size_t fv_fleet_count(const fv_fleet *fleet, fv_replica_state state);
/* Why no replica is ready. FOVEA_DEADLINE if that may pass. */
fovea_status fv_fleet_explain(const fv_fleet *fleet, fovea_error *err);

void fv_replica_attach(fv_replica *replica, fv_exchange *exchange);
void fv_replica_detach(fv_exchange *exchange);

#endif
