/* The interface of the "http" module, which keeps libmicrohttpd and its TLS library out of the program.
 *
 * A server has no thread and never blocks. One thread calls all its functions, and its hooks run only inside
 * `serve` and `stop`. */
#ifndef FV_SERVER_HTTP_MODULE_H
#define FV_SERVER_HTTP_MODULE_H

#include "base/common.h"

enum { FV_HTTP_VERSION = 3, FV_HTTP_MAX_HEADERS = 2 };

typedef struct fv_http_server fv_http_server;
/* It carries one request at a time. */
typedef struct fv_http_connection fv_http_connection;

/* The strings last until the `begin` hook returns. A header that is absent is null. */
typedef struct fv_http_head {
    const char *method, *path;
    const char *authorization, *content_encoding;
    int64_t body_bytes; /* -1 if the body comes in chunks */
} fv_http_head;

typedef struct fv_http_header {
    const char *name, *value;
} fv_http_header;

typedef struct fv_http_response {
    unsigned status;
    const char *type;
    char *body; /* from malloc. If it is null, the connection is cut instead. */
    size_t bytes;
    fv_http_header headers[FV_HTTP_MAX_HEADERS]; /* up to the first without a name */
} fv_http_response;

typedef struct fv_http_setup {
    /* Either responds and returns null, or returns a record, which the other hooks are then given. */
    void *(*begin)(void *user, fv_http_connection *connection, const fv_http_head *head);
    /* Neither of these two is called once the request has a response. */
    void (*data)(void *record, const char *data, size_t bytes);
    void (*complete)(void *record);
    /* The response has been written, or the client has left. The connection must not be used again. */
    void (*end)(void *record, bool delivered);
    void *user;

    /* A time-out cannot free the connections of clients that trickle bytes. So a newcomer beyond the limit
     * displaces the connection that has gone longest without a request or a response, once that is at least
     * `grace_ms`. One that awaits its response is never displaced. */
    unsigned max_connections;
    double grace_ms;
    unsigned idle_seconds;
} fv_http_setup;

typedef struct fv_http_module {
    /* Takes over a listening socket. On failure it returns null, and the caller still owns the socket. */
    fv_http_server *(*start)(int listener, const fv_http_setup *setup);
    void (*stop)(fv_http_server *server);

    /* Call `serve` when the descriptor is readable, and after at most `wait_ms`, which lowers `most`. */
    int (*fd)(const fv_http_server *server);
    long (*wait_ms)(fv_http_server *server, long most);
    void (*serve)(fv_http_server *server);
    /* From now on, each connection closes after its next response. */
    void (*stop_keeping_alive)(fv_http_server *server);

    /* Takes over the body. A response that comes before the end of the request's body must be short, and
     * closes the connection. */
    void (*respond)(fv_http_connection *connection, const fv_http_response *response);
    void (*cut)(fv_http_connection *connection);
} fv_http_module;

#endif
