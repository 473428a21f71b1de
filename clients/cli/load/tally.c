#include "clients/cli/load/tally.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/output/print.h"

enum { SLICES = 50 };

static const char *const verdict_names[FV_VERDICTS] = {"ok", "replaced", "failed", "lost", "wrong"};
static const char *const stage_names[FV_STAGES] = {"decode", "queue", "encode", "total", "outside"};

fv_tally *fv_tally_create(double expected_s)
{
    fv_tally *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->endpoints = json_object();
    self->timeline = json_array();
    self->shortest_slice_s = fmax(expected_s / SLICES, 0.1);
    return self;
}

void fv_tally_free(fv_tally *tally)
{
    if (!tally)
        return;
    json_decref(tally->endpoints);
    json_decref(tally->timeline);
    free(tally);
}

int64_t fv_tally_requests(const fv_tally *tally)
{
    int64_t count = 0;
    for (int i = 0; i < FV_VERDICTS; i++)
        count += tally->verdicts[i];
    return count;
}

static json_t *percentile_json(const fv_times *times, double fraction)
{
    return times->count ? json_real(fv_times_percentile(times, fraction)) : json_null();
}

/* ---- The timeline ---- */

/* A slice is long enough for a few requests even if the model is slow. Slices widen as a test goes on, so
 * that one of unknown length does not gather too many. */
static double slice_width(const fv_tally *self)
{
    return fmax(fmax(self->shortest_slice_s, self->slice_start_s / SLICES), 4 * self->cold_ms / 1e3);
}

static void end_slice(fv_tally *self, double width_s)
{
    self->slice_start_s += width_s;
    json_array_append_new(self->timeline, json_pack("{sf sf sf so so}", "until_s", self->slice_start_s,
                                                    "per_second", (double)self->slice.count / width_s,
                                                    "not_ok_per_second", (double)self->slice_not_ok / width_s,
                                                    "p50", percentile_json(&self->slice, 0.5), "p99",
                                                    percentile_json(&self->slice, 0.99)));
    memset(&self->slice, 0, sizeof self->slice);
    self->slice_not_ok = 0;
}

/* ---- Counting ---- */

static fv_verdict judge(const fv_outcome *outcome, fovea_error *why)
{
    const fovea_reply *reply = outcome->reply;
    *why = reply->error;
    /* A server that is stopping cancels requests too, and only the message tells the two apart. */
    if (why->status == FOVEA_CANCELLED && strstr(why->message, "a newer request"))
        return FV_VERDICT_REPLACED;
    if (why->status != FOVEA_OK)
        return reply->lost ? FV_VERDICT_LOST : reply->malformed ? FV_VERDICT_WRONG : FV_VERDICT_FAILED;
    if (!outcome->bad_item)
        return FV_VERDICT_OK;
    const fovea_error *error = &outcome->bad_item->error;
    if (error->status == FOVEA_OK) {
        fv_error_set(why, FOVEA_MISMATCH, "%s came back with other bytes than the first time", outcome->path);
        return FV_VERDICT_WRONG;
    }
    fv_error_set(why, error->status, "%s: %s", outcome->path, error->message);
    return FV_VERDICT_FAILED;
}

static void add_steady(fv_tally *self, const fv_outcome *outcome)
{
    const fovea_reply *reply = outcome->reply;
    const double ms = outcome->latency_ms;
    for (size_t i = 0; i < reply->count; i++) {
        const int *grid = reply->items[i].grid_thw;
        self->items++;
        self->patches += (int64_t)grid[0] * grid[1] * grid[2] * FV_MAX(outcome->crops, 1);
        self->bytes += (int64_t)reply->items[i].bytes;
    }
    const double stages[FV_STAGES] = {reply->decode_ms, reply->queue_ms, reply->encode_ms, reply->total_ms,
                                      fmax(ms - reply->total_ms, 0)};
    for (int i = 0; i < FV_STAGES; i++)
        fv_times_add(&self->stages[i], stages[i]);
    fv_times_add(&self->latency, ms);
    fv_times_add(&self->slice, ms);

    /* Welford's running regression. */
    const double count = (double)self->latency.count, due_s = outcome->at_s - ms / 1e3,
                 step = due_s - self->mean_due_s;
    self->mean_due_s += step / count;
    self->due_variance += step * (due_s - self->mean_due_s);
    self->covariance += step * (ms - self->latency.sum / count);
}

static void count_endpoint(fv_tally *self, const char *endpoint)
{
    json_t *count = json_object_get(self->endpoints, endpoint);
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_set_new(self->endpoints, endpoint, json_integer(1));
}

void fv_tally_add(fv_tally *tally, const fv_outcome *outcome)
{
    fovea_error why;
    const fv_verdict verdict = judge(outcome, &why);
    const bool steady = outcome->phase == FV_PHASE_STEADY;
    tally->verdicts[verdict]++;
    tally->retried += outcome->reply->attempts > 1;
    while (steady && outcome->at_s > tally->slice_start_s + slice_width(tally))
        end_slice(tally, slice_width(tally));
    if (steady && verdict != FV_VERDICT_LOST)
        tally->seconds = fmax(tally->seconds, outcome->at_s);

    if (verdict == FV_VERDICT_REPLACED)
        return;
    if (verdict != FV_VERDICT_OK) {
        tally->errors[why.status] += verdict == FV_VERDICT_FAILED;
        tally->slice_not_ok += steady;
        /* A wrong reply is the graver finding, so the first of those replaces any other example. */
        if (tally->first_error.status == FOVEA_OK ||
            (verdict == FV_VERDICT_WRONG && tally->verdicts[verdict] == 1))
            tally->first_error = why;
        return;
    }
    tally->shared += outcome->reply->shared;
    for (size_t i = 0; i < outcome->reply->count; i++)
        tally->truncated += outcome->reply->items[i].truncated;
    count_endpoint(tally, outcome->reply->endpoint);
    if (outcome->phase == FV_PHASE_COLD)
        tally->cold_ms = outcome->latency_ms;
    if (steady)
        add_steady(tally, outcome);
}

/* ---- The report ---- */

static json_t *rate_json(const fv_tally *self, int64_t count)
{
    return json_real(self->seconds > 0 ? (double)count / self->seconds : 0);
}

static json_t *summary_json(const fv_times *times)
{
    return json_pack("{so so so so so so}", "p50", percentile_json(times, 0.5), "p90",
                     percentile_json(times, 0.9), "p99", percentile_json(times, 0.99), "p999",
                     percentile_json(times, 0.999), "max", percentile_json(times, 1), "mean",
                     times->count ? json_real(times->sum / (double)times->count) : json_null());
}

/* Latency by percentile: ten points up to 90, ten more up to 99, and so on, for as long as at least one
 * request lies beyond the point. */
static json_t *curve_json(const fv_times *times)
{
    json_t *curve = json_array();
    for (int step = 1; pow(10, step / 10.0) <= (double)times->count; step++) {
        const double fraction = 1 - pow(10, -step / 10.0);
        json_array_append_new(curve, json_pack("{sf so}", "percentile", 100 * fraction, "ms",
                                               percentile_json(times, fraction)));
    }
    return curve;
}

json_t *fv_tally_json(fv_tally *tally)
{
    const double rest_s = tally->seconds - tally->slice_start_s;
    if (tally->slice_not_ok)
        end_slice(tally, slice_width(tally));
    else if (rest_s > 0 && (rest_s > slice_width(tally) / 2 || !json_array_size(tally->timeline)))
        end_slice(tally, rest_s);

    json_t *errors = json_object(), *stages = json_object(), *report = json_object();
    for (size_t i = 0; i < FV_COUNT(tally->errors); i++)
        if (tally->errors[i])
            json_object_set_new(errors, fovea_status_name((fovea_status)i), json_integer(tally->errors[i]));
    for (int i = 0; i < FV_STAGES; i++)
        json_object_set_new(stages, stage_names[i], summary_json(&tally->stages[i]));
    for (int i = 0; i < FV_VERDICTS; i++)
        json_object_set_new(report, verdict_names[i], json_integer(tally->verdicts[i]));

    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"errors", errors},
        {"first_error", tally->first_error.status ? json_string(tally->first_error.message) : json_null()},
        {"shared", json_integer(tally->shared)},
        {"retried", json_integer(tally->retried)},
        {"truncated", json_integer(tally->truncated)},
        {"endpoints", json_incref(tally->endpoints)},
        {"cold_ms", tally->cold_ms > 0 ? json_real(tally->cold_ms) : json_null()},
        {"seconds", json_real(tally->seconds)},
        {"per_second", rate_json(tally, tally->latency.count)},
        {"items_per_second", rate_json(tally, tally->items)},
        {"patches_per_second", rate_json(tally, tally->patches)},
        {"bytes_per_second", rate_json(tally, tally->bytes)},
        {"latency_ms", summary_json(&tally->latency)},
        {"latency_growth",
         json_real(tally->due_variance > 0 ? tally->covariance / tally->due_variance / 1e3 : 0)},
        {"server_ms", stages},
        {"tester_cores", json_real(tally->tester_cores)},
        {"latency_curve", curve_json(&tally->latency)},
        {"timeline", json_incref(tally->timeline)},
    };
    for (size_t i = 0; i < FV_COUNT(fields); i++)
        json_object_set_new(report, fields[i].name, fields[i].value);
    return report;
}
