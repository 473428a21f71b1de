/* The `embed` and `plan` requests that are in the server, by client. Each goes through these steps:
 *
 *     plan (perhaps on a worker) ─> reserve ─> submit ─> parts ─> final answer ─> written out
 *
 * A cancellation, a deadline, a more urgent request or a drain may answer a request at any step, and its
 * client may leave. The step that is
 * under way still ends, and then only lets go of the request. So a request gets at most one final answer, and
 * its memory lasts for as long as a worker, the engine or the transport may touch it.
 *
 * Only the event loop calls this module. */
#ifndef FV_SERVER_CORE_REQUESTS_H
#define FV_SERVER_CORE_REQUESTS_H

#include "server/core/answer.h"
#include "server/support/workers.h"

typedef struct fv_requests fv_requests;
/* One connection's requests. */
typedef struct fv_client fv_client;

/* The modules that requests use on their way. All are borrowed. */
typedef struct fv_request_services {
    const fv_models *models;
    fv_mailbox *mailbox;
    fv_workers *workers, *long_workers;
    fv_admission *admission;
    fv_array_store *store;
    fv_answers *answers;
    fv_metrics *metrics;
} fv_request_services;

/* Null if memory ran out. */
fv_requests *fv_requests_create(const fv_request_services *services);
/* Call this once every client is freed. Accepts null. */
void fv_requests_free(fv_requests *requests);
/* Answers every request that has no answer yet with `why`, and stops its work. */
void fv_requests_abandon(fv_requests *requests, const fovea_error *why);
/* Answers the requests whose deadlines have passed before they were planned, and returns the next such
 * deadline, which may be infinite. */
double fv_requests_expire(fv_requests *requests);
/* When a request last ended, by fv_now_ms; 0 if none has. */
double fv_requests_last_ended_ms(const fv_requests *requests);

/* Null if memory ran out. */
fv_client *fv_client_create(fv_requests *requests);
/* Call this once the requests that fv_client_start took have all been released. */
void fv_client_free(fv_client *client);

/* Starts a request on its way, which ends in an answer. On success it takes over *incoming, and leaves it
 * zeroed. On failure the caller still owns it, and must answer. */
fovea_status fv_client_start(fv_client *client, fv_incoming *incoming, fovea_error *err);
/* Cancels the unanswered requests that have this id, and returns their number. */
size_t fv_client_cancel(fv_client *client, const json_t *id);
/* Stops the work of a client that has gone, and returns the number of requests that will get no answer. */
size_t fv_client_abandon(fv_client *client);

#endif
