/* The "http" module: a small server of plain-text pages, on libmicrohttpd. */
#include "server/http/module.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/module.h"

enum { IDLE_SECONDS = 10 };

typedef struct http_client {
    int fd; /* -1 once it has been cut, and has left the list */
    TAILQ_ENTRY(http_client) link;
} http_client;

/* Only libmicrohttpd's one thread touches this while the daemon runs. */
typedef struct page_server {
    struct MHD_Daemon *daemon;
    fv_http_page_fn *page;
    void *user;
    TAILQ_HEAD(, http_client) clients; /* by the time of their last request, or else of their arrival */
    unsigned count, limit;
} page_server;

/* ---- Connections. A time-out cannot free those whose clients trickle bytes, so newcomers displace them.
 * ---- */

static void unlist(page_server *self, http_client *client)
{
    TAILQ_REMOVE(&self->clients, client, link);
    self->count--;
    client->fd = -1;
}

static void on_connection(void *user, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    page_server *self = user;
    http_client *client = *context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (client && client->fd >= 0)
            unlist(self, client);
        free(client);
        return;
    }
    if (self->count + 1 >= self->limit) {
        http_client *oldest = TAILQ_FIRST(&self->clients);
        shutdown(oldest->fd, SHUT_RDWR);
        unlist(self, oldest);
    }
    if (!(client = *context = malloc(sizeof *client)))
        return;
    client->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    TAILQ_INSERT_TAIL(&self->clients, client, link);
    self->count++;
}

static void note_request(page_server *self, struct MHD_Connection *connection)
{
    http_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client || client->fd < 0)
        return;
    TAILQ_REMOVE(&self->clients, client, link);
    TAILQ_INSERT_TAIL(&self->clients, client, link);
}

/* ---- Pages ---- */

static enum MHD_Result answer(void *user, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state)
{
    (void)version, (void)upload, (void)upload_bytes, (void)state;
    page_server *self = user;
    note_request(self, connection);
    char *text;
    size_t bytes;
    FILE *body = open_memstream(&text, &bytes);
    if (!body)
        return MHD_NO;
    const bool reads = !strcmp(method, MHD_HTTP_METHOD_GET) || !strcmp(method, MHD_HTTP_METHOD_HEAD);
    const unsigned status = reads ? self->page(self->user, path, body) : MHD_HTTP_METHOD_NOT_ALLOWED;
    struct MHD_Response *response =
        fclose(body) == 0 ? MHD_create_response_from_buffer(bytes, text, MHD_RESPMEM_MUST_COPY) : NULL;
    free(text);
    if (!response)
        return MHD_NO;

    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static void *start(int listener, unsigned max_connections, fv_http_page_fn *page, void *user)
{
    page_server *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (page_server){.page = page,
                          .user = user,
                          .clients = TAILQ_HEAD_INITIALIZER(self->clients),
                          .limit = FV_MAX(max_connections, 2)};
    self->daemon = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, self,
                                    MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
                                    self->limit, MHD_OPTION_NOTIFY_CONNECTION, on_connection, self,
                                    MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (self->daemon)
        return self;
    free(self);
    return NULL;
}

static void stop(void *handle)
{
    page_server *self = handle;
    MHD_stop_daemon(self->daemon);
    free(self);
}

static const fv_http_module http = {start, stop};
FV_MODULE(FV_HTTP_VERSION, &http);
