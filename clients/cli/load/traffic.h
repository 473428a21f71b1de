/* Sends one load test's requests, over several connections. */
#ifndef FV_CLI_TRAFFIC_H
#define FV_CLI_TRAFFIC_H

#include <jansson.h>

#include "clients/cli/load/reply_checker.h"
#include "clients/cli/load/transport.h"
#include "clients/cli/request/request_flags.h"

enum { FV_TRAFFIC_MAX_CONNECTIONS = 256, FV_TRAFFIC_MAX_BATCH = 1024 };

typedef struct fv_traffic {
    const fv_load_transport *transport;
    fv_load_target server;
    const fv_request_flags *request;
    const fv_files *files;
    const fv_contents *contents; /* sent in turn, `batch` at a time, unless they are one clip */
    fv_reply_checker *checker;   /* may be null */
    int64_t batch, connections;
    int64_t concurrency; /* a closed loop keeps this many requests in flight */
    double rate;         /* if set, an open loop sends this many a second, answered or not */
    int64_t requests;    /* in all, with the cold one; if 0, duration_s ends the test */
    double duration_s, warm_up_s;
} fv_traffic;

/* Sends one cold request alone, then the load, and waits for the last answer or its timeout. Requests that
 * fail are counted; this fails only if the test cannot run. Ctrl-C ends it early. The caller releases
 * *report. */
fovea_status fv_traffic_run(const fv_traffic *plan, json_t **report, fovea_error *err);

#endif
