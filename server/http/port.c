#include "server/http/port.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/module.h"

/* Returns the socket, and puts the port that was picked into `address`. */
static int listen_on(fv_address *address)
{
    const int on = 1, fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                   bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
                   getsockname(fd, &address->any, &size) == 0))
        return fd;
    const int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

fovea_status fv_http_port_open(fv_http_port *port, fv_address address, const fv_http_setup *setup,
                               fovea_error *err)
{
    const void *table;
    FV_TRY(fv_module_load("http", FV_HTTP_VERSION, &table, err));
    port->http = table;
    port->listener = listen_on(&address);
    const int reason = errno;
    fv_address_format(&address, port->address);
    if (port->listener < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot listen on %s: %s", port->address, strerror(reason));
    port->server = port->http->start(port->listener, setup);
    if (port->server)
        return FOVEA_OK;
    close(port->listener);
    return fv_fail(err, FOVEA_INTERNAL, "cannot start the HTTP server on %s", port->address);
}

void fv_http_port_close(fv_http_port *port)
{
    if (port->server)
        port->http->stop(port->server);
    port->server = NULL;
}

bool fv_http_is_read(const fv_http_head *head)
{
    return !strcmp(head->method, "GET") || !strcmp(head->method, "HEAD");
}
