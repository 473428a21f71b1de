/* /healthz, /readyz and /metrics. They answer from a thread of their own, also while the model loads. */
#ifndef FV_SERVER_HTTP_HEALTH_H
#define FV_SERVER_HTTP_HEALTH_H

#include "config/config.h"
#include "server/http/module.h"
#include "server/support/metrics.h"

typedef struct fv_probes {
    const fv_http *http;
    void *server;
} fv_probes;

fovea_status fv_probes_open(fv_probes *probes, const fv_config *config, fv_metrics *metrics,
                            fovea_error *err);
/* Accepts zeroed probes. */
void fv_probes_close(fv_probes *probes);

#endif
