/* Finds the highest arrival rate that a server sustains within a latency target. */
#ifndef FV_CLI_SWEEP_H
#define FV_CLI_SWEEP_H

#include "clients/cli/load/traffic.h"

/* Runs `plan` as a closed loop for a first guess, and then at one rate after another. *report describes the
 * best rate, or the last if none passed, and lists every step under "sweep". The caller releases it, even
 * after a failure. */
fovea_status fv_sweep(fv_traffic plan, double p99_target_ms, json_t **report, fovea_error *err);

#endif
