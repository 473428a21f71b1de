#include "server/http/health.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/module.h"
#include "server/http/module.h"
#include "server/support/address.h"
#include "server/support/descriptors.h"

enum { STUCK_MS = 3000 }; /* an event loop that has not reported for this long has stopped */

struct fv_health_pages {
    const fv_http_module *http;
    void *server;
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

static unsigned page(void *user, const char *path, FILE *body)
{
    const fv_health_pages *pages = user;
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

/* Returns the socket, and puts the port that was picked into `address`. */
static int listen_on(fv_address *address)
{
    const int on = 1, fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                   bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
                   getsockname(fd, &address->any, &size) == 0))
        return fd;
    const int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

fovea_status fv_health_pages_open(const fv_config *config, unsigned max_connections,
                                  const fv_metrics *metrics, fv_health_pages **pages, fovea_error *err)
{
    fv_health_pages *self = *pages = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    self->metrics = metrics;

    fv_address address;
    const void *table;
    FV_TRY(fv_address_parse(&address, config->http, config, err));
    FV_TRY(fv_module_load("http", FV_HTTP_VERSION, &table, err));
    const int listener = listen_on(&address);
    if (listener < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot listen on %s: %s", config->http, strerror(errno));

    fv_descriptors_exempt(listener);
    self->http = table;
    self->server = self->http->start(listener, max_connections, page, self);
    if (!self->server) {
        close(listener);
        return fv_fail(err, FOVEA_INTERNAL, "cannot start the HTTP server on %s", config->http);
    }
    char text[FV_ADDRESS_TEXT_SIZE];
    fv_address_format(&address, text);
    fv_log(FV_LOG_INFO, "health and metrics on http://%s", text);
    return FOVEA_OK;
}

void fv_health_pages_close(fv_health_pages *pages)
{
    if (pages && pages->server)
        pages->http->stop(pages->server);
    free(pages);
}

void fv_health_pages_report(fv_health_pages *pages, bool device_failed)
{
    if (!pages)
        return;
    pages->failed = device_failed;
    pages->reported_ms = fv_now_ms();
}
