/* An HTTP server on a TCP port. The health pages have one, and the API has another. */
#ifndef FV_SERVER_HTTP_PORT_H
#define FV_SERVER_HTTP_PORT_H

#include "server/http/module.h"
#include "server/support/address.h"

typedef struct fv_http_port {
    const fv_http_module *http;
    fv_http_server *server; /* null while it is closed */
    int listener;
    char address[FV_ADDRESS_TEXT_SIZE]; /* with the port that was picked */
} fv_http_port;

/* Loads the module, and listens. `port` starts zeroed. */
fovea_status fv_http_port_open(fv_http_port *port, fv_address address, const fv_http_setup *setup,
                               fovea_error *err);
/* Ends every request. Accepts a port that is not open. */
void fv_http_port_close(fv_http_port *port);

bool fv_http_is_read(const fv_http_head *head);

#endif
