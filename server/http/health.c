#include "server/http/health.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "server/http/port.h"
#include "server/support/descriptors.h"

enum {
    STUCK_MS = 3000, /* an event loop that has not reported for this long has stopped */
    IDLE_SECONDS = 10,
};

struct fv_health_pages {
    fv_http_port port;
    pthread_t thread;
    bool has_thread;
    int stop_fd; /* an eventfd that ends the thread */
    const fv_metrics *metrics;
    _Atomic bool failed;
    _Atomic double reported_ms; /* 0 until the event loop starts */
};

/* Null if all is well. */
static const char *trouble(const fv_health_pages *pages)
{
    const double reported_ms = pages->reported_ms;
    if (pages->failed)
        return "the device has failed";
    return reported_ms > 0 && fv_now_ms() > reported_ms + STUCK_MS ? "the event loop has stopped" : NULL;
}

static unsigned verdict(FILE *body, const char *if_good, const char *complaint)
{
    fprintf(body, "%s\n", complaint ? complaint : if_good);
    return complaint ? 503 : 200;
}

static unsigned page(const fv_health_pages *pages, const char *path, FILE *body)
{
    if (!strcmp(path, "/healthz"))
        return verdict(body, "ok", trouble(pages));
    if (!strcmp(path, "/readyz"))
        return verdict(body, "ready", pages->metrics->ready ? trouble(pages) : "starting or stopping");
    if (!strcmp(path, "/metrics")) {
        fv_metrics_print(pages->metrics, body);
        return 200;
    }
    fputs("the pages are /healthz, /readyz and /metrics\n", body);
    return 404;
}

static void *on_request(void *user, fv_http_connection *connection, const fv_http_head *head)
{
    const fv_health_pages *pages = user;
    fv_http_response response = {.type = "text/plain; version=0.0.4; charset=utf-8",
                                 .headers = {{"Allow", "GET, HEAD"}}};
    FILE *body = open_memstream(&response.body, &response.bytes);
    if (body) {
        response.status = fv_http_is_read(head) ? page(pages, head->path, body) : 405;
        fclose(body);
    }
    pages->port.http->respond(connection, &response);
    return NULL;
}

static void *run(void *context)
{
    const fv_health_pages *pages = context;
    const fv_http_port *port = &pages->port;
    struct pollfd sources[] = {{.fd = pages->stop_fd, .events = POLLIN},
                               {.fd = port->http->fd(port->server), .events = POLLIN}};
    while (!sources[0].revents) {
        poll(sources, FV_COUNT(sources), (int)port->http->wait_ms(port->server, IDLE_SECONDS * 1000L));
        port->http->serve(port->server);
    }
    return NULL;
}

fovea_status fv_health_pages_open(const fv_config *config, unsigned max_connections,
                                  const fv_metrics *metrics, fv_health_pages **pages, fovea_error *err)
{
    fv_health_pages *self = *pages = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_health_pages){.metrics = metrics, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    if (self->stop_fd < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot create an eventfd: %s", strerror(errno));

    fv_address address;
    const fv_http_setup setup = {.begin = on_request,
                                 .user = self,
                                 .max_connections = FV_MAX(max_connections, 2) - 1,
                                 .idle_seconds = IDLE_SECONDS};
    FV_TRY(fv_address_parse(&address, config->http, err));
    FV_TRY(fv_address_check_curve(&address, config->http, config, err));
    FV_TRY(fv_http_port_open(&self->port, address, &setup, err));
    fv_descriptors_exempt(self->port.listener);
    FV_TRY(fv_thread_start(&self->thread, "fovea-health", run, self, err));
    self->has_thread = true;
    fv_log(FV_LOG_INFO, "health and metrics on http://%s", self->port.address);
    return FOVEA_OK;
}

void fv_health_pages_close(fv_health_pages *pages)
{
    if (!pages)
        return;
    if (pages->has_thread) {
        eventfd_write(pages->stop_fd, 1);
        pthread_join(pages->thread, NULL);
    }
    fv_http_port_close(&pages->port);
    close(pages->stop_fd);
    free(pages);
}

void fv_health_pages_report(fv_health_pages *pages, bool device_failed)
{
    if (!pages)
        return;
    pages->failed = device_failed;
    pages->reported_ms = fv_now_ms();
}
