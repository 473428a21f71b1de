#include "clients/c/policy.h"

#include <math.h>

#include "base/clock.h"

static double or_default(double value, double fallback)
{
    return value > 0 ? value : fallback;
}

fv_retry_policy fv_retry_policy_from(const fovea_client_options *options)
{
    return (fv_retry_policy){
        .connect_timeout_ms = or_default(options->connect_timeout_ms, FV_DEFAULT_CONNECT_TIMEOUT_MS),
        .timeout_ms = or_default(options->timeout_ms, FV_DEFAULT_TIMEOUT_MS),
        .outage_ms = or_default(options->outage_ms, INFINITY),
        .silence_ms = or_default(options->silence_ms, FV_DEFAULT_SILENCE_MS),
        .lookup_ms = or_default(options->lookup_ms, FV_DEFAULT_LOOKUP_MS),
        .impatient = options->impatient,
    };
}

double fv_with_jitter(double pause_ms)
{
    const double random = fmod(fv_now_ms() * 997, 1); /* the clock's lowest digits are random enough */
    return pause_ms * (1 + random / 2);
}
