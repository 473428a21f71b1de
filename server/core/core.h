/* The core takes a request from its message to its answer:
 *
 *     core.c       parses the header, and answers `info` and `cancel` at once
 *     requests.c   takes `embed` and `plan` through planning and the engine
 *     plan_queue.c orders those that wait for a worker to plan them
 *     admission.c  decides whether there is room for a request
 *     arrays.c     finds memory for its results, in the arena, the cache or a region
 *     answer.c     sends the replies, whose headers replies.c writes
 *
 * All of it runs on the event loop, which hands whatever may take long to the workers. */
#ifndef FV_SERVER_CORE_CORE_H
#define FV_SERVER_CORE_CORE_H

#include "server/core/arrays.h"
#include "server/support/workers.h"
#include "server/zmq/router.h"

typedef struct fv_core fv_core;

/* All are borrowed. */
typedef struct fv_core_setup {
    const fv_config *config; /* with every default filled in */
    fovea_engine *engine;
    fv_router *router;
    fv_mailbox *mailbox;
    fv_workers *workers;
    fv_workers *long_workers; /* for plans that may take seconds */
    fv_array_store *store;
    fv_metrics *metrics;
    const char *shm_socket; /* null if shared memory is off */
} fv_core_setup;

/* From now on, the router tells the core of clients that come and go. The caller closes *core even after a
 * failure. */
fovea_status fv_core_open(const fv_core_setup *setup, fv_core **core, fovea_error *err);
/* Call this once the router, the workers and the engine have stopped, and the mailbox has run. Accepts null.
 */
void fv_core_close(fv_core *core);

/* Answers a message, or starts it on its way. Takes it over. */
void fv_core_handle(fv_core *core, fv_message *message);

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
