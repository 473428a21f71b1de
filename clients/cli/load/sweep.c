#include "clients/cli/load/sweep.h"

#include <math.h>

#include "clients/cli/interrupt.h"
#include "clients/cli/output/print.h"

enum { MAX_STEPS = 12, FEWEST_REQUESTS = 3 };

/* The search ends when a rate that failed is at most this many times one that passed. */
static const double precision = 1.05;
/* A step fails if latency grows by more than this many seconds each second, as it does when the server is
 * over 3% short of the rate. */
static const double most_growth = 0.03;

/* Why the step failed, or null. */
static const char *find_fault(const json_t *step, double target_ms)
{
    const json_t *latency = json_object_get(step, "latency_ms");
    if (fv_json_number(step, "failed") + fv_json_number(step, "lost") + fv_json_number(step, "wrong") > 0 ||
        !json_is_number(json_object_get(latency, "p99")))
        return "not all ok";
    if (fv_json_number(step, "replaced") > 0)
        return "frames replaced";
    if (fv_json_number(latency, "p99") > target_ms)
        return "too slow";
    return fv_json_number(step, "latency_growth") > most_growth ? "falling behind" : NULL;
}

static json_t *describe_step(const json_t *step, double rate, const char *fault)
{
    const json_t *latency = json_object_get(step, "latency_ms");
    fprintf(stderr, "%10.1f requests/s: p99 %.2f ms, %s\n", rate, fv_json_number(latency, "p99"),
            fault ? fault : "passed");
    return json_pack("{sf sO sO sO ss}", "rate", rate, "per_second", json_object_get(step, "per_second"),
                     "p50", json_object_get(latency, "p50"), "p99", json_object_get(latency, "p99"),
                     "verdict", fault ? fault : "passed");
}

/* Replaces *report whenever a step gives a better one. Leaves the best rate, or 0, in *passed. */
static fovea_status search(fv_traffic plan, double target_ms, json_t *steps, json_t **report, double *passed,
                           fovea_error *err)
{
    double failed = INFINITY;
    for (int i = 0; i < MAX_STEPS && failed > *passed * precision && !fv_interrupted(); i++) {
        json_t *step;
        FV_TRY(fv_traffic_run(&plan, &step, err));
        const char *fault = fv_interrupted() ? "interrupted" : find_fault(step, target_ms);
        json_array_append_new(steps, describe_step(step, plan.rate, fault));
        *(fault ? &failed : passed) = plan.rate;
        if (!fault || *passed == 0) {
            json_object_set(step, "cold_ms", json_object_get(*report, "cold_ms"));
            json_decref(*report);
            *report = json_incref(step);
        }
        json_decref(step);
        plan.rate = isinf(failed) ? *passed * 1.5 : (*passed + failed) / 2;
        if (*passed == 0 && plan.rate * plan.duration_s < FEWEST_REQUESTS)
            break;
    }
    return FOVEA_OK;
}

fovea_status fv_sweep(fv_traffic plan, double p99_target_ms, json_t **report, fovea_error *err)
{
    FV_TRY(fv_traffic_run(&plan, report, err));
    plan.rate = fv_json_number(*report, "per_second");
    json_t *steps = json_array();
    double passed = 0;
    const fovea_status status =
        plan.rate > 0 ? search(plan, p99_target_ms, steps, report, &passed, err) : FOVEA_OK;
    json_object_set_new(*report, "sweep",
                        json_pack("{sf so so}", "p99_target_ms", p99_target_ms, "rate",
                                  passed > 0 ? json_real(passed) : json_null(), "steps", steps));
    return status;
}
