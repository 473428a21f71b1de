/* The HTTP API, which docs/http-api.md describes:
 *
 *     api.c        the routes, and who may use them
 *     exchange.c   the life of a request for embeddings
 *     body.c       its fields, of which inputs.c reads the texts and pictures
 *     vectors.c    its reply; responses.c has the errors and the list of models
 *     page.html    the page at /
 *
 * It runs on the event loop, and only that calls this module. */
#ifndef FV_SERVER_HTTP_API_H
#define FV_SERVER_HTTP_API_H

#include "server/http/exchange.h"

typedef struct fv_api fv_api;

/* Reads the keys, and listens on config->api. Clients wait unanswered until fv_api_start. The caller stops
 * and closes *api even after a failure. */
fovea_status fv_api_open(const fv_config *config, fv_api **api, fovea_error *err);

/* The rest accept null, for a server without an API. */

void fv_api_start(fv_api *api, const fv_api_services *services);
/* Closes every connection, which cancels its request. */
void fv_api_stop(fv_api *api);
/* Call this once the workers and the engine have stopped, and the mailbox has run. */
void fv_api_close(fv_api *api);

/* Call fv_api_serve when this is readable, and after at most fv_api_wait_ms, which lowers `most`. */
int fv_api_fd(const fv_api *api);
long fv_api_wait_ms(const fv_api *api, long most);
/* Moves what bytes can be moved without waiting. Returns whether a request came. */
bool fv_api_serve(fv_api *api);

/* Call this when the queue has lately been short of room. */
void fv_api_evict_stalled(fv_api *api);
void fv_api_reload_keys(fv_api *api);
/* Call this once the core is draining. */
void fv_api_start_draining(fv_api *api);
/* Whether every request for embeddings has had its response written. */
bool fv_api_flushed(const fv_api *api);

#endif
