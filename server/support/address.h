/* The addresses that the server listens on, and the rule that keeps an unprotected server on loopback. */
#ifndef FV_SERVER_SUPPORT_ADDRESS_H
#define FV_SERVER_SUPPORT_ADDRESS_H

#include <netinet/in.h>

#include "config/config.h"

typedef union fv_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} fv_address;

enum { FV_ADDRESS_TEXT_SIZE = 64 };

/* Reads HOST:PORT, where HOST is numeric, "localhost" or "*", and PORT may be "*". */
fovea_status fv_address_parse(fv_address *address, const char *text, fovea_error *err);
bool fv_address_is_loopback(const fv_address *address);
/* Refuses what lies beyond loopback unless the settings have `curve_key` or `insecure`. `text` is the address
 * as it was given. */
fovea_status fv_address_check_curve(const fv_address *address, const char *text, const fv_config *config,
                                    fovea_error *err);
void fv_address_format(const fv_address *address, char text[FV_ADDRESS_TEXT_SIZE]);

/* Prepares to bind a Unix socket at `path`. A socket that a dead server left there is removed. Fails if a
 * server is listening there, or if any other kind of file is in the way. */
fovea_status fv_clear_socket_path(const char *path, fovea_error *err);

#endif
