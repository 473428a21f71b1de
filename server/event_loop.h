/* The event loop, on the thread that called fv_serve. It waits for requests, for other threads' callbacks and
 * for clients of shared memory, and it runs the periodic checks. It never blocks on anything else. */
#ifndef FV_SERVER_EVENT_LOOP_H
#define FV_SERVER_EVENT_LOOP_H

#include "server/http/api.h"
#include "server/http/health.h"
#include "server/zmq/service.h"

typedef struct fv_event_loop fv_event_loop;

enum { FV_TICK_MS = 100 }; /* between the periodic checks, and so the longest that a step should wait */

/* All are borrowed. */
typedef struct fv_event_loop_setup {
    const fv_models *models;
    fv_core *core;
    fv_router *router;
    const fv_zmq_service *zmq;
    fv_mailbox *mailbox;
    fv_array_store *store;
    fv_regions *regions;     /* null if shared memory is off */
    fv_api *api;             /* null if there is none */
    fv_health_pages *health; /* null if there are none */
    fv_metrics *metrics;
} fv_event_loop_setup;

/* Null if memory ran out. */
fv_event_loop *fv_event_loop_create(const fv_event_loop_setup *setup);
/* Accepts null. */
void fv_event_loop_free(fv_event_loop *loop);

/* Waits up to `wait_ms` for something to do, and does it. ZeroMQ's requests are left unread unless `reading`.
 * Returns whether any came. */
bool fv_event_loop_step(fv_event_loop *loop, long wait_ms, bool reading);

/* Why the device has failed, or null if it was healthy at the last check. */
const fovea_error *fv_event_loop_failure(const fv_event_loop *loop);

#endif
