#include "server/zmq/bind.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#include "server/support/address.h"

static bool is_ipc(const char *endpoint)
{
    return !strncmp(endpoint, "ipc://", 6);
}

fovea_status fv_bind(void *socket, const fv_config *config, char bound[FV_ENDPOINT_SIZE], fovea_error *err)
{
    char endpoint[FV_ENDPOINT_SIZE];
    if (is_ipc(config->bind)) {
        FV_TRY(fv_clear_socket_path(config->bind + 6, err));
        snprintf(endpoint, sizeof endpoint, "%s", config->bind);
    } else {
        fv_address address;
        FV_TRY(fv_address_parse(&address, config->bind + 6, err));
        FV_TRY(fv_address_check_curve(&address, config->bind + 6, config, err));
        const int ipv6 = address.any.sa_family == AF_INET6;
        zmq_setsockopt(socket, ZMQ_IPV6, &ipv6, sizeof ipv6);
        char text[FV_ADDRESS_TEXT_SIZE];
        fv_address_format(&address, text);
        snprintf(endpoint, sizeof endpoint, "tcp://%s", text);
    }

    const mode_t mask = umask(0077); /* only its owner may connect to an ipc socket */
    const int failed = zmq_bind(socket, endpoint);
    umask(mask);
    size_t size = FV_ENDPOINT_SIZE;
    if (failed || zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, bound, &size) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot listen on %s: %s", config->bind, zmq_strerror(errno));
    return FOVEA_OK;
}

void fv_unbind(void *context, const char *bound)
{
    while (context && zmq_ctx_term(context) != 0 && errno == EINTR)
        continue;
    if (is_ipc(bound) && bound[6] != '@')
        unlink(bound + 6);
}
