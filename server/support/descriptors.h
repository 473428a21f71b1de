/* How the server shares out its file descriptors, so that no crowd of clients can use them up. Loading a
 * module, cutting a connection and answering a health probe each need one.
 *
 * This module also defines accept4 for the whole program. It closes a new connection at once if that would
 * take one of the last descriptors. libzmq cannot be told to stop accepting, and when it finds no descriptor
 * it spins on a TCP socket, and aborts on an ipc socket. */
#ifndef FV_SERVER_SUPPORT_DESCRIPTORS_H
#define FV_SERVER_SUPPORT_DESCRIPTORS_H

#include "base/common.h"

/* How many of each may be open at once. */
typedef struct fv_connection_limits {
    int64_t connections, regions, http_connections;
} fv_connection_limits;

/* Raises the limit on open files as far as it goes, and keeps the last descriptors free from now on. */
fv_connection_limits fv_descriptors_share_out(void);

/* Lets one listening socket's connections take the last descriptors. Its owner keeps to http_connections. */
void fv_descriptors_exempt(int listener);

#endif
