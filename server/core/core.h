/* A request's way from the socket to the engine and back. Everything here runs on one
 * thread, which hands whatever may take long to the workers. */
#ifndef FV_SERVER_CORE_CORE_H
#define FV_SERVER_CORE_CORE_H

#include "server/core/admission.h"
#include "server/core/arena.h"
#include "server/core/cache.h"
#include "server/shm/regions.h"
#include "server/support/workers.h"
#include "server/zmq/router.h"

typedef struct fv_front {
    const fv_config *config; /* with every default filled in */
    fovea_engine *engine;
    fv_mailbox mailbox;
    fv_router router;
    fv_regions *regions; /* null if shared memory is off */
    fv_arena arena;
    fv_budget budget;
    fv_cache cache;
    fv_workers *workers;
    fv_metrics metrics;
    size_t tasks;      /* admitted requests, until their replies have been written out */
    double typical_ms; /* of late, from admission to the answer */
    bool draining;     /* admit nothing more */
} fv_front;

/* Answers or admits one waiting request. False if there was none. */
bool fv_front_serve_one(fv_front *front);

/* Drops the work of a client that has gone. */
void fv_front_forget(fv_peer *peer);

/* Answers every admitted request that has no answer yet with `why`, and drops its work. */
void fv_front_abandon(fv_front *front, const fovea_error *why);

#endif
