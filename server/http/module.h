/* The interface of the "http" module, which keeps libmicrohttpd and its TLS library out of the program. */
#ifndef FV_SERVER_HTTP_MODULE_H
#define FV_SERVER_HTTP_MODULE_H

#include <stdio.h>

enum { FV_HTTP_VERSION = 2 };

/* Writes the plain text at `path` and returns its status code. Runs on the module's thread. */
typedef unsigned fv_http_page_fn(void *user, const char *path, FILE *body);

typedef struct fv_http_module {
    /* Serves GET and HEAD on a listening socket, and takes that over. On failure it returns null, and the
     * caller still owns the socket. A client that fills the last of `max_connections` displaces the one that
     * has gone longest without a request. */
    void *(*start)(int listener, unsigned max_connections, fv_http_page_fn *page, void *user);
    void (*stop)(void *server);
} fv_http_module;

#endif
