/* The numbers of the retry policy. docs/retries.md describes it, and compares it with the Python client's. */
#ifndef FV_CLIENTS_C_POLICY_H
#define FV_CLIENTS_C_POLICY_H

#include <fovea/client.h>

enum {
    /* The defaults of the options. That of outage_ms is no limit. */
    FV_DEFAULT_CONNECT_TIMEOUT_MS = 5000,
    FV_DEFAULT_TIMEOUT_MS = 120000,
    FV_DEFAULT_SILENCE_MS = 10000,
    FV_DEFAULT_LOOKUP_MS = 5000,

    FV_STRAGGLER_MS = 1000,     /* how long opening waits for the other replicas once one is ready */
    FV_MAX_FAILED_ATTEMPTS = 3, /* so that a request which crashes servers does not crash them all */
    FV_OUTAGE_LOOKUP_MS = 500,  /* the period of look-ups while no replica is ready */

    /* Each of these pauses doubles while the trouble lasts. */
    FV_FIRST_RECONNECT_MS = 20,
    FV_MAX_RECONNECT_MS = 1000,
    FV_FIRST_BACKOFF_MS = 1,
    FV_MAX_BACKOFF_MS = 1000,

    FV_MAX_RETRY_AFTER_MS = 10000, /* caps the pause that a busy server asks for */
    FV_SUCCESSES_PER_SLOT = 4,     /* after `busy`, this many successes allow one more request in flight */

    FV_PINGS_PER_SILENCE = 10,             /* a replica is pinged after silence_ms / this without a message */
    FV_SLOWEST_UPLOAD_BYTES_PER_MS = 1000, /* a ping may have to wait behind the requests before it */
};

/* The caller's choices, with the defaults filled in. The members are those of fovea_client_options. */
typedef struct fv_retry_policy {
    double connect_timeout_ms, timeout_ms, outage_ms, silence_ms, lookup_ms;
    bool impatient;
} fv_retry_policy;

fv_retry_policy fv_retry_policy_from(const fovea_client_options *options);

/* Lengthens a pause by up to half, so that clients that were turned away together do not return together. */
double fv_with_jitter(double pause_ms);

#endif
