#include "server/support/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/grant.h"

bool fv_address_is_loopback(const fv_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

fovea_status fv_address_parse(fv_address *address, const char *text, fovea_error *err)
{
    const char *colon = strrchr(text, ':');
    if (!colon)
        return fv_fail(err, FOVEA_BAD_REQUEST, "expected HOST:PORT, not \"%s\"", text);
    const int brackets = text[0] == '[' && colon[-1] == ']';
    char host[FV_ADDRESS_TEXT_SIZE];
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    const char *numeric = !strcmp(host, "*")               ? "0.0.0.0"
                          : !strcasecmp(host, "localhost") ? "127.0.0.1"
                                                           : host;
    const in_port_t port = htons((uint16_t)strtol(colon + 1, NULL, 10));

    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = port};
    if (inet_pton(AF_INET, numeric, &v4.sin_addr) == 1)
        address->v4 = v4;
    else if (inet_pton(AF_INET6, numeric, &v6.sin6_addr) == 1)
        address->v6 = v6;
    else
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "cannot listen on %s: the host must be an IP address, localhost or *", text);
    return FOVEA_OK;
}

fovea_status fv_address_check_curve(const fv_address *address, const char *text, const fv_config *config,
                                    fovea_error *err)
{
    if (!config->insecure && !config->curve_key && !fv_address_is_loopback(address))
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "%s lies beyond loopback, where anyone who reaches the port can use the server and traffic "
            "is not encrypted; set curve_key and curve_clients (CURVE), or pass --insecure",
            text);
    return FOVEA_OK;
}

void fv_address_format(const fv_address *address, char text[FV_ADDRESS_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET6)
        snprintf(text, FV_ADDRESS_TEXT_SIZE, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 ntohs(address->v6.sin6_port));
    else
        snprintf(text, FV_ADDRESS_TEXT_SIZE, "%s:%u",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host), ntohs(address->v4.sin_port));
}

fovea_status fv_clear_socket_path(const char *path, fovea_error *err)
{
    struct sockaddr_un address;
    const socklen_t length = fv_unix_address(&address, path);
    if (!length)
        return fv_fail(err, FOVEA_BAD_REQUEST, "a socket's path has at most %zu bytes, unlike %s",
                       sizeof address.sun_path - 1, path);
    struct stat file;
    if (path[0] == '@' || lstat(path, &file) != 0)
        return FOVEA_OK;
    if (!S_ISSOCK(file.st_mode))
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot listen on %s: a file that is no socket is there",
                       path);

    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot create a socket: %s", strerror(errno));
    const bool dead = connect(fd, (struct sockaddr *)&address, length) != 0 && errno == ECONNREFUSED;
    close(fd);
    if (!dead)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot listen on %s: another server is listening there",
                       path);
    unlink(path);
    return FOVEA_OK;
}
