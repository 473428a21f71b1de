/* Turns a client's endpoints into addresses. Host names are looked up periodically, on a thread, so that a
 * slow name server delays no request. */
#ifndef FV_CLIENTS_C_RESOLVER_H
#define FV_CLIENTS_C_RESOLVER_H

#include <fovea/client.h>

enum { FV_MAX_REPLICAS = 256, FV_ADDRESS_SIZE = 128 };

typedef struct fv_addresses {
    char at[FV_MAX_REPLICAS][FV_ADDRESS_SIZE]; /* as zmq_connect takes them, without repeats */
    size_t count;
    fovea_error error; /* set if a name was not found, in which case the list may be short */
} fv_addresses;

typedef struct fv_resolver fv_resolver;

/* Checks the form of the options' endpoints, and copies them. */
fovea_status fv_resolver_open(const fovea_client_options *options, fv_resolver **resolver, fovea_error *err);
/* Waits for a look-up that is under way. Accepts null. */
void fv_resolver_close(fv_resolver *resolver);

/* Starts a look-up if the last ended `period_ms` ago. Returns the addresses if one has just ended, and
 * otherwise null; they are valid until the next call. Lowers *wake_ms to when that call is due. */
const fv_addresses *fv_resolver_poll(fv_resolver *resolver, double period_ms, double *wake_ms);

#endif
