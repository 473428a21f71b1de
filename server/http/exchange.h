/* A POST of /v1/embeddings, as a transport of the core. Each goes through these steps:
 *
 *     receive the body ─> read it ─> the core ─> write the vectors ─> send them
 *
 * Reading and writing run on a worker unless they are quick. The body counts against queue_bytes as it
 * arrives, so a slow client holds only what it has sent. A connection carries one request at a time, and so
 * each request is a client of the core in its own right.
 *
 * Only the event loop calls this module. */
#ifndef FV_SERVER_HTTP_EXCHANGE_H
#define FV_SERVER_HTTP_EXCHANGE_H

#include "server/core/core.h"
#include "server/core/models.h"
#include "server/http/inputs.h"
#include "server/http/module.h"

/* What exchanges use. All are borrowed. */
typedef struct fv_api_services {
    const fv_config *config;
    const fv_models *models;
    fv_core *core;
    fv_workers *workers, *long_workers;
    fv_metrics *metrics;
} fv_api_services;

/* The list starts empty. The struct must last until the workers and the core have let go of every exchange.
 */
typedef struct fv_exchanges {
    fv_api_services services;
    const fv_http_module *http;
    LIST_HEAD(, fv_api_exchange) connected; /* those whose responses have not yet left */
} fv_exchanges;

/* These are the hooks of fv_http_setup. `modality` holds unless the body names another. */
void *fv_exchange_begin(fv_exchanges *all, fv_http_connection *connection, const fv_http_head *head,
                        fv_modality modality);
void fv_exchange_data(void *record, const char *data, size_t bytes);
void fv_exchange_complete(void *record);
void fv_exchange_end(void *record, bool delivered);

/* Takes back the room of those that have been receiving or sending for longer than stall_timeout_ms. */
void fv_exchanges_evict_stalled(fv_exchanges *all);
/* For a drain: refuses those that are still receiving, which could no longer be admitted. */
void fv_exchanges_refuse_receiving(fv_exchanges *all);

#endif
