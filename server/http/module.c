/* The "http" module: a small server of plain-text pages, on libmicrohttpd. */
#include "server/http/module.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"

enum { MAX_CONNECTIONS = 256, IDLE_SECONDS = 10 };

typedef struct page_server {
    struct MHD_Daemon *daemon;
    fv_http_page_fn *page;
    void *user;
} page_server;

static enum MHD_Result answer(void *user, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state)
{
    (void)version, (void)upload, (void)upload_bytes, (void)state;
    const page_server *self = user;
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

static void *start(int listener, fv_http_page_fn *page, void *user)
{
    page_server *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (page_server){.page = page, .user = user};
    self->daemon = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, self,
                                    MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
                                    (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                                    (unsigned)IDLE_SECONDS, MHD_OPTION_END);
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
