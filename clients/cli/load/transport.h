/* How a load test reaches a server: through the C client, or through the HTTP API. The second is the table of
 * module "api_client", which keeps libcurl out of the program. */
#ifndef FV_CLI_TRANSPORT_H
#define FV_CLI_TRANSPORT_H

#include <fovea/client.h>

#include "base/error.h"

enum { FV_LOAD_TRANSPORT_VERSION = 1 };

typedef struct fv_load_target {
    fovea_client_options options; /* over HTTP, the first of `endpoints` is the URL */
    const char *api_key;          /* optional */
} fv_load_target;

/* All but the first mean what the functions of fovea/client.h do. A client is closed with nothing pending. */
typedef struct fv_load_transport {
    /* Optional. Replaces a file's malloc'd bytes by the form that `send` takes, so that the test does not
     * time that. `type` is the item's, or null. */
    fovea_status (*encode)(fovea_file *file, const char *type, fovea_error *err);
    fovea_status (*open)(const fv_load_target *target, void **client, fovea_error *err);
    void (*close)(void *client);
    const fovea_server_info *(*info)(const void *client);
    fovea_status (*send)(void *client, const fovea_query *query, fovea_error *err);
    fovea_reply *(*receive)(void *client, double wait_ms);
    size_t (*pending)(const void *client);
    void (*free_reply)(fovea_reply *reply);
} fv_load_transport;

#endif
