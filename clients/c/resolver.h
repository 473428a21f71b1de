/* The addresses behind a client's endpoints. Names are looked up again and again, on a thread, so that a slow
 * name server delays no request. */
#ifndef FV_CLIENTS_C_RESOLVER_H
#define FV_CLIENTS_C_RESOLVER_H

#include "clients/c/exchange.h"

enum { FV_MAX_REPLICAS = 256 };

typedef struct fv_addresses {
    char at[FV_MAX_REPLICAS][FV_ENDPOINT_SIZE]; /* as zmq_connect takes them, each once */
    size_t count;
    fovea_error trouble; /* set if a name was not found, so that the list may be short */
} fv_addresses;

typedef struct fv_resolver fv_resolver;

/* Checks the endpoints' form. */
fovea_status fv_resolver_open(const fovea_client_options *options, fv_resolver **resolver, fovea_error *err);
/* Waits for a look-up that is under way. Accepts null. */
void fv_resolver_close(fv_resolver *resolver);

/* A new list, valid until the next call, or null if there is none. The next look-up starts `period_ms` after
 * the last. Lowers *wake_ms to when the next call is due. */
const fv_addresses *fv_resolver_news(fv_resolver *resolver, double period_ms, double *wake_ms);

#endif
