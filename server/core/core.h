/* The core takes a parsed request to its answer, whichever transport it came by:
 *
 *     transport.h  what a transport hands in, and how it is answered
 *     models.c     opens the models, and finds the one that a request names
 *     requests.c   takes `embed` and `plan` through planning and the engine
 *     plan_queue.c orders those that wait for a worker to plan them
 *     admission.c  decides whether there is room for a request
 *     arrays.c     finds memory for its results, in the arena, the cache or a region
 *     answer.c     counts the answers, and hands them to the transport
 *
 * All of it runs on the event loop, which hands whatever may take long to the workers. */
#ifndef FV_SERVER_CORE_CORE_H
#define FV_SERVER_CORE_CORE_H

#include "server/core/requests.h"

typedef struct fv_core fv_core;

/* All are borrowed. */
typedef struct fv_core_setup {
    const fv_config *config; /* with every default filled in */
    const fv_models *models;
    fv_mailbox *mailbox;
    fv_workers *workers;
    fv_workers *long_workers; /* for plans that may take seconds */
    fv_array_store *store;
    fv_metrics *metrics;
    const char *shm_socket; /* null if shared memory is off */
} fv_core_setup;

/* What a client may ask about the server. */
typedef struct fv_server_facts {
    const fv_models *models;
    const fovea_info *model; /* the one that was asked about */
    const fv_config *config;
    int64_t queued_patches;
    const char *shm_socket; /* null if shared memory is off */
    bool draining;
} fv_server_facts;

/* The caller closes *core even after a failure. */
fovea_status fv_core_open(const fv_core_setup *setup, fv_core **core, fovea_error *err);
/* Call this once the transports, the workers and the engine have stopped, and the mailbox has run. Accepts
 * null.
 */
void fv_core_close(fv_core *core);

/* A transport has a client for each connection, and passes it to the functions of requests.h. Null if memory
 * ran out. */
fv_client *fv_core_add_client(fv_core *core);
/* For a transport that holds a request's bytes before it can hand the request in. */
fv_admission *fv_core_admission(const fv_core *core);
/* For a request that a transport must refuse itself: counts it, and returns what its client is to be told. */
fv_refusal fv_core_refusal(fv_core *core, const fovea_error *error);
/* `model` is a name, or null for the default model. */
fovea_status fv_core_facts(const fv_core *core, const char *model, fv_server_facts *facts, fovea_error *err);

/* The number of admitted requests whose replies have not yet been written out. */
size_t fv_core_admitted(const fv_core *core);
void fv_core_update_gauges(const fv_core *core);
/* Answers the requests whose deadlines have passed while they waited to be planned. Returns when to call it
 * again, by fv_now_ms, which may be infinite. */
double fv_core_expire(fv_core *core);
/* When a request last ended, by fv_now_ms; 0 if none has. */
double fv_core_last_ended_ms(const fv_core *core);
/* Whether a full queue has turned a request away since the last call. */
bool fv_core_take_shortage(fv_core *core);

/* From now on, `embed` and `plan` are answered with `busy`. */
void fv_core_start_draining(fv_core *core);
/* Answers every admitted request that has no answer yet with `why`, and stops its work. */
void fv_core_abandon(fv_core *core, const fovea_error *why);

#endif
