/* The health pages: /healthz, /readyz and /metrics. A thread of their own serves them, so they also answer
 * while the model loads. */
#ifndef FV_SERVER_HTTP_HEALTH_H
#define FV_SERVER_HTTP_HEALTH_H

#include "config/config.h"
#include "server/support/metrics.h"

typedef struct fv_health_pages fv_health_pages;

/* Listens on config->http, and borrows `metrics`. The caller closes *pages even after a failure. */
fovea_status fv_health_pages_open(const fv_config *config, unsigned max_connections,
                                  const fv_metrics *metrics, fv_health_pages **pages, fovea_error *err);
/* Accepts null. */
void fv_health_pages_close(fv_health_pages *pages);

/* The event loop calls this several times a second. Once it has begun to, /healthz and /readyz fail whenever
 * the calls stop. Accepts null. */
void fv_health_pages_report(fv_health_pages *pages, bool device_failed);

#endif
