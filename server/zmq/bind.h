/* Binding a ZeroMQ socket, by the rules of support/address.h. */
#ifndef FV_SERVER_ZMQ_BIND_H
#define FV_SERVER_ZMQ_BIND_H

#include "config/config.h"

enum { FV_ENDPOINT_SIZE = 256 };

/* Binds config->bind. `bound` gets the endpoint, with the port that was picked. */
fovea_status fv_bind(void *socket, const fv_config *config, char bound[FV_ENDPOINT_SIZE], fovea_error *err);
/* Ends the context, whose sockets must be closed, and removes the file of an ipc endpoint. Accepts a null
 * context, and an empty `bound`. */
void fv_unbind(void *context, const char *bound);

#endif
