/* The "http" module: libmicrohttpd, driven by its caller's thread. */
#include "server/http/module.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/module.h"

enum {
    CONNECTION_BYTES = 64 << 10, /* for a request's head, and then for each piece of its body */
    CROWDED_WAIT_MS = 50,        /* between looks for a connection to displace */
    LINGER_MS = 30000,
    EVENTS = 64,
};

typedef enum connection_stage {
    IDLE,      /* until a request's head is whole */
    RECEIVING, /* its body */
    WAITING,   /* for the response to be made */
    SENDING,
    REFUSED,   /* the response went out before the body was whole */
    LINGERING, /* libmicrohttpd has let go of a refused connection, and the rest of the body is discarded */
    CUT,
} connection_stage;

struct fv_http_connection {
    fv_http_server *server;
    struct MHD_Connection *handle;
    int fd;
    connection_stage stage;
    bool suspended;
    double since_ms;                      /* its arrival, or else its last request or response */
    TAILQ_ENTRY(fv_http_connection) link; /* in `connections`, unless it is cut */

    /* Of the current request. */
    void *record;
    int64_t unread; /* bytes of the body; negative if it comes in chunks */
    struct MHD_Response *response;
    unsigned status;
};

struct fv_http_server {
    fv_http_setup setup;
    struct MHD_Daemon *daemon;
    /* Watches libmicrohttpd's own descriptor, and the sockets that it does not watch: suspended ones for
     * their clients' leaving, and lingering ones for input. */
    int epoll;
    TAILQ_HEAD(, fv_http_connection) connections; /* by since_ms */
    unsigned count;
    bool keeps_alive;
    bool may_accept; /* a connection has closed, which libmicrohttpd notices only on its next run */
};

/* ---- Connections ---- */

static void touch(fv_http_connection *connection)
{
    connection->since_ms = fv_now_ms();
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    TAILQ_INSERT_TAIL(&connection->server->connections, connection, link);
}

static void unlist(fv_http_connection *connection)
{
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    connection->server->count--;
}

static bool watch(fv_http_connection *connection, uint32_t events)
{
    return epoll_ctl(connection->server->epoll, EPOLL_CTL_ADD, connection->fd,
                     &(struct epoll_event){events, {.ptr = connection}}) == 0;
}

static void unwatch(const fv_http_connection *connection)
{
    epoll_ctl(connection->server->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
}

static void resume(fv_http_connection *connection)
{
    if (!connection->suspended)
        return;
    connection->suspended = false;
    unwatch(connection);
    MHD_resume_connection(connection->handle);
}

/* This frees only a lingering connection. libmicrohttpd closes the others on its next run. */
static void cut(fv_http_connection *connection)
{
    if (connection->stage == CUT)
        return;
    unlist(connection);
    if (connection->stage == LINGERING) {
        unwatch(connection);
        close(connection->fd);
        free(connection);
        return;
    }
    connection->stage = CUT;
    shutdown(connection->fd, SHUT_RDWR);
    resume(connection);
}

/* Closing a socket that has unread input resets the connection, and a client that is still sending would see
 * that instead of its response. */
static void linger(fv_http_connection *connection)
{
    connection->stage = LINGERING;
    connection->fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
    if (!watch(connection, EPOLLIN))
        cut(connection);
}

static void discard_input(fv_http_connection *connection)
{
    static char sink[1 << 20]; /* with MSG_TRUNC, TCP writes nothing here */
    const ssize_t bytes = recv(connection->fd, sink, sizeof sink, MSG_TRUNC | MSG_DONTWAIT);
    if (!bytes || (bytes < 0 && errno != EAGAIN) || fv_now_ms() > connection->since_ms + LINGER_MS)
        cut(connection);
}

static void on_connection(void *user, struct MHD_Connection *handle, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    fv_http_server *server = user;
    fv_http_connection *connection = *context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (!(connection = *context = malloc(sizeof *connection)))
            return;
        const int fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *connection =
            (fv_http_connection){.server = server, .handle = handle, .fd = fd, .since_ms = fv_now_ms()};
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
        server->count++;
        return;
    }
    server->may_accept = true;
    if (connection && connection->stage == REFUSED) {
        linger(connection);
        return;
    }
    if (connection && connection->stage != CUT)
        unlist(connection);
    free(connection);
}

static bool is_crowded(const fv_http_server *server)
{
    return server->count > server->setup.max_connections;
}

static void make_room(fv_http_server *server)
{
    const double latest_ms = fv_now_ms() - server->setup.grace_ms;
    for (fv_http_connection *oldest = TAILQ_FIRST(&server->connections), *next;
         is_crowded(server) && oldest && oldest->since_ms <= latest_ms; oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        if (oldest->stage != WAITING)
            cut(oldest);
    }
}

/* ---- Responses ---- */

/* libmicrohttpd takes no response while it reads a body. So this one goes straight to the socket, whose
 * buffer has room for it. */
static void refuse_early(fv_http_connection *connection, const fv_http_response *response)
{
    dprintf(connection->fd,
            "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %zu\r\n",
            response->status, MHD_get_reason_phrase_for(response->status), response->type, response->bytes);
    for (size_t i = 0; i < FV_HTTP_MAX_HEADERS && response->headers[i].name; i++)
        dprintf(connection->fd, "%s: %s\r\n", response->headers[i].name, response->headers[i].value);
    dprintf(connection->fd, "\r\n%.*s", (int)response->bytes, response->body);
    shutdown(connection->fd, SHUT_WR);
    connection->stage = REFUSED;
}

static bool prepare(fv_http_connection *connection, const fv_http_response *response)
{
    struct MHD_Response *made = connection->response =
        MHD_create_response_from_buffer(response->bytes, response->body, MHD_RESPMEM_MUST_FREE);
    if (!made)
        return false;
    MHD_add_response_header(made, MHD_HTTP_HEADER_CONTENT_TYPE, response->type);
    for (size_t i = 0; i < FV_HTTP_MAX_HEADERS && response->headers[i].name; i++)
        MHD_add_response_header(made, response->headers[i].name, response->headers[i].value);
    /* In a crowd, busy clients must take turns with those that wait to be accepted. */
    if (!connection->server->keeps_alive || is_crowded(connection->server))
        MHD_add_response_header(made, MHD_HTTP_HEADER_CONNECTION, "close");
    connection->status = response->status;
    connection->stage = SENDING;
    return true;
}

static void respond(fv_http_connection *connection, const fv_http_response *response)
{
    const bool possible = response->body && connection->stage != CUT;
    if (possible)
        touch(connection);
    if (possible && connection->unread) {
        refuse_early(connection, response);
    } else if (possible && prepare(connection, response)) {
        resume(connection);
        return;
    } else {
        cut(connection);
    }
    free(response->body);
}

/* ---- Requests ---- */

static const char *header(const fv_http_connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection->handle, MHD_HEADER_KIND, name);
}

static void begin_request(fv_http_connection *connection, const char *method, const char *path)
{
    const fv_http_setup *setup = &connection->server->setup;
    const char *length = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    connection->unread = header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING) ? -1
                         : length                                              ? strtoll(length, NULL, 10)
                                                                               : 0;
    connection->stage = RECEIVING;
    touch(connection);
    connection->record = setup->begin(
        setup->user, connection,
        &(fv_http_head){method, path, header(connection, MHD_HTTP_HEADER_AUTHORIZATION),
                        header(connection, MHD_HTTP_HEADER_CONTENT_ENCODING), connection->unread});
}

static void receive(fv_http_connection *connection, const char *data, size_t bytes)
{
    if (connection->unread > 0)
        connection->unread -= (int64_t)bytes;
    if (connection->stage == RECEIVING)
        connection->server->setup.data(connection->record, data, bytes);
}

/* Sends the response, or suspends the connection until there is one. */
static void finish_request(fv_http_connection *connection)
{
    connection->unread = 0;
    if (connection->stage == RECEIVING) {
        connection->stage = WAITING;
        connection->server->setup.complete(connection->record);
    }
    if (connection->stage == WAITING) {
        connection->suspended = true;
        MHD_suspend_connection(connection->handle);
        watch(connection, EPOLLRDHUP);
    } else if (connection->stage == SENDING &&
               MHD_queue_response(connection->handle, connection->status, connection->response) == MHD_NO) {
        cut(connection);
    }
}

static bool is_usable(const fv_http_connection *connection)
{
    return connection && connection->stage < REFUSED;
}

/* libmicrohttpd calls this for the head, for each piece of the body, and then until it has a response. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *data, size_t *bytes,
                                  void **state)
{
    (void)user, (void)version;
    fv_http_connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!is_usable(connection))
        return MHD_NO;
    if (!*state)
        begin_request(connection, method, path);
    else if (*bytes)
        receive(connection, data, *bytes);
    else
        finish_request(connection);
    *state = connection;
    *bytes = 0;
    return is_usable(connection) ? MHD_YES : MHD_NO;
}

static void on_request_ended(void *user, struct MHD_Connection *handle, void **state,
                             enum MHD_RequestTerminationCode why)
{
    (void)handle;
    const fv_http_server *server = user;
    fv_http_connection *connection = *state;
    if (!connection)
        return;
    const bool delivered = connection->stage == REFUSED ||
                           (connection->stage == SENDING && why == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    if (connection->record)
        server->setup.end(connection->record, delivered);
    if (connection->response)
        MHD_destroy_response(connection->response);
    connection->record = connection->response = NULL;
    if (is_usable(connection))
        connection->stage = IDLE;
}

/* ---- The server ---- */

static void serve(fv_http_server *server)
{
    struct epoll_event events[EVENTS];
    const int count = epoll_wait(server->epoll, events, EVENTS, 0);
    for (int i = 0; i < count; i++) {
        fv_http_connection *connection = events[i].data.ptr;
        if (connection && connection->stage == LINGERING)
            discard_input(connection);
        else if (connection)
            cut(connection);
    }
    server->may_accept = false;
    MHD_run(server->daemon);
    make_room(server);
}

static long wait_ms(fv_http_server *server, long most)
{
    MHD_UNSIGNED_LONG_LONG due;
    if (MHD_get_timeout(server->daemon, &due) == MHD_YES && due < (MHD_UNSIGNED_LONG_LONG)most)
        most = (long)due;
    return server->may_accept ? 0 : is_crowded(server) ? FV_MIN(most, CROWDED_WAIT_MS) : most;
}

static int descriptor(const fv_http_server *server)
{
    return server->epoll;
}

static void stop_keeping_alive(fv_http_server *server)
{
    server->keeps_alive = false;
}

static fv_http_server *start(int listener, const fv_http_setup *setup)
{
    fv_http_server *server = malloc(sizeof *server);
    if (!server)
        return NULL;
    *server = (fv_http_server){.setup = *setup,
                               .epoll = epoll_create1(EPOLL_CLOEXEC),
                               .connections = TAILQ_HEAD_INITIALIZER(server->connections),
                               .keeps_alive = true};
    /* clang-format off */
    server->daemon = server->epoll < 0 ? NULL : MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, setup->max_connections + 1, /* with the newcomer */
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, setup->idle_seconds,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_ended, server,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        close(server->epoll);
        free(server);
        return NULL;
    }
    const int inner = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    epoll_ctl(server->epoll, EPOLL_CTL_ADD, inner, &(struct epoll_event){.events = EPOLLIN});
    return server;
}

static void stop(fv_http_server *server)
{
    for (fv_http_connection *connection = TAILQ_FIRST(&server->connections), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, link);
        cut(connection); /* since libmicrohttpd cannot stop while one is suspended */
    }
    MHD_stop_daemon(server->daemon);
    close(server->epoll);
    free(server);
}

static const fv_http_module http = {start,   stop, descriptor, wait_ms, serve, stop_keeping_alive,
                                    respond, cut};
FV_MODULE(FV_HTTP_VERSION, &http);
