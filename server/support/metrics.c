#include "server/support/metrics.h"

#include <inttypes.h>

#include "base/choice.h"
#include "base/process.h"

/* The last bucket has no bound. */
static const double bounds_ms[FV_BUCKET_COUNT - 1] = {0.5, 1,   2.5,  5,    10,   25,    50,   100,
                                                      250, 500, 1000, 2500, 5000, 10000, 30000};

void fv_histogram_add(fv_histogram *histogram, double ms)
{
    size_t bucket = 0;
    while (bucket < FV_COUNT(bounds_ms) && ms > bounds_ms[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum_us += (uint64_t)(FV_MAX(ms, 0) * 1e3);
}

void fv_metrics_read_engine(fv_metrics *metrics, fovea_engine *engine)
{
    const fovea_stats stats = fovea_statistics(engine);
    metrics->batch_patches = (uint64_t)fovea_describe(engine)->options.batch_patches;
    metrics->queued_patches = (uint64_t)stats.queued_patches;
    metrics->decoding_bytes = stats.decoding_bytes;
    metrics->patches = stats.patches;
    metrics->device_jpegs = stats.device_jpegs;
    metrics->returned_jpegs = stats.returned_jpegs;
    metrics->device_frames = stats.device_frames;
    metrics->returned_videos = stats.returned_videos;
    metrics->compute_us = (uint64_t)(stats.compute_ms * 1e3);
    for (int i = 0; i < FOVEA_FILL_BUCKETS; i++)
        metrics->batch_fill[i] = stats.batch_fill[i];
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP fovea_%s %s\n# TYPE fovea_%s %s\n", name, help, name, type);
}

static void print_one(FILE *out, const char *name, const char *type, const char *help, uint64_t value)
{
    print_heading(out, name, type, help);
    fprintf(out, "fovea_%s %" PRIu64 "\n", name, value);
}

static void print_by_code(FILE *out, const char *name, const char *help, const fv_count *counts, int first)
{
    print_heading(out, name, "counter", help);
    for (int status = first; status < FV_STATUS_COUNT; status++)
        fprintf(out, "fovea_%s{code=\"%s\"} %" PRIu64 "\n", name, fovea_status_name(status), counts[status]);
}

static void print_stage(FILE *out, const char *stage, const fv_histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i < FV_BUCKET_COUNT; i++) {
        char bound[16] = "+Inf";
        if (i < FV_COUNT(bounds_ms))
            snprintf(bound, sizeof bound, "%g", bounds_ms[i] * 1e-3);
        count += histogram->buckets[i];
        fprintf(out, "fovea_stage_seconds_bucket{stage=\"%s\",le=\"%s\"} %" PRIu64 "\n", stage, bound, count);
    }
    fprintf(out, "fovea_stage_seconds_sum{stage=\"%s\"} %.6f\n", stage, (double)histogram->sum_us * 1e-6);
    fprintf(out, "fovea_stage_seconds_count{stage=\"%s\"} %" PRIu64 "\n", stage, count);
}

static void print_batches(const fv_metrics *m, FILE *out)
{
    print_heading(out, "compute_seconds_total", "counter", "Time that the device spent on batches.");
    fprintf(out, "fovea_compute_seconds_total %.6f\n", (double)m->compute_us * 1e-6);

    print_heading(out, "batch_fill", "histogram", "A batch's patches, as a share of batch_patches.");
    uint64_t count = 0;
    for (int i = 1; i <= FOVEA_FILL_BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (i < FOVEA_FILL_BUCKETS)
            snprintf(bound, sizeof bound, "%g", (double)i / FOVEA_FILL_BUCKETS);
        count += m->batch_fill[i - 1];
        fprintf(out, "fovea_batch_fill_bucket{le=\"%s\"} %" PRIu64 "\n", bound, count);
    }
    fprintf(out, "fovea_batch_fill_sum %.6f\n", (double)m->patches / (double)FV_MAX(m->batch_patches, 1));
    fprintf(out, "fovea_batch_fill_count %" PRIu64 "\n", count);
}

static void print_counters(const fv_metrics *m, FILE *out)
{
    print_heading(out, "requests_total", "counter", "Well-formed requests.");
    for (int op = 0, length; op < FV_OP_COUNT; op++) {
        const char *name = fv_choice_at(FV_WIRE_OPS, op, &length);
        fprintf(out, "fovea_requests_total{op=\"%.*s\"} %" PRIu64 "\n", length, name, m->requests[op]);
    }
    print_by_code(out, "request_errors_total", "Requests that failed whole.", m->request_errors,
                  FOVEA_OK + 1);
    print_by_code(out, "items_total", "Items of answered embed requests.", m->items, FOVEA_OK);

    print_one(out, "patches_total", "counter", "Patches encoded.", m->patches);
    print_one(out, "device_jpegs_total", "counter", "JPEGs given to the GPU's decoder.", m->device_jpegs);
    print_one(out, "returned_jpegs_total", "counter", "JPEGs that it returned to the host.",
              m->returned_jpegs);
    print_one(out, "device_frames_total", "counter", "Sampled frames that the GPU decoded.",
              m->device_frames);
    print_one(out, "returned_videos_total", "counter", "Videos that it left to the host.",
              m->returned_videos);
    print_one(out, "received_bytes_total", "counter", "Payloads received.", m->received_bytes);
    print_one(out, "socket_reply_bytes_total", "counter", "Arrays sent as frames.", m->socket_reply_bytes);
    print_one(out, "shm_reply_bytes_total", "counter", "Arrays left in shared memory.", m->shm_reply_bytes);
    print_one(out, "dropped_replies_total", "counter", "Replies whose client had gone.", m->dropped_replies);
    print_one(out, "displaced_total", "counter", "Requests that gave way to a higher priority.",
              m->displaced);
    print_one(out, "evictions_total", "counter", "Clients disconnected for not reading.", m->evictions);
    print_one(out, "refused_connections_total", "counter", "Connections over the limit.",
              m->refused_connections);
    print_one(out, "denied_keys_total", "counter", "Handshakes with a key that is not allowed.",
              m->denied_keys);
    print_one(out, "cache_hits_total", "counter", "Items found in the result cache.", m->cache_hits);
    print_one(out, "cache_misses_total", "counter", "Items not found there.", m->cache_misses);
}

void fv_metrics_print(const fv_metrics *metrics, FILE *out)
{
    print_one(out, "ready", "gauge", "Whether requests are being admitted.", metrics->ready);
    print_one(out, "connections", "gauge", "Open connections.", metrics->connections);
    print_one(out, "admitted_requests", "gauge", "Requests admitted and not yet sent off.",
              metrics->admitted);
    print_one(out, "queued_patches", "gauge", "Patches admitted and not yet encoded.",
              metrics->queued_patches);
    print_one(out, "queue_bytes", "gauge", "Payloads and replies held.", metrics->queue_bytes);
    print_one(out, "queue_limit_bytes", "gauge", "The most that may be held.", metrics->queue_limit);
    print_one(out, "decoding_bytes", "gauge", "Decoded pixels and decoders.", metrics->decoding_bytes);
    print_one(out, "cache_bytes", "gauge", "The result cache.", metrics->cache_bytes);
    print_one(out, "resident_bytes", "gauge", "The process's host memory.", fv_resident_bytes());
    print_one(out, "shm_regions", "gauge", "Regions of shared memory.", metrics->shm_regions);
    print_one(out, "shm_bytes", "gauge", "Their sizes together.", metrics->shm_bytes);
    print_one(out, "shm_spare_bytes", "gauge", "Regions kept ready for new clients.",
              metrics->shm_spare_bytes);
    print_counters(metrics, out);
    print_batches(metrics, out);

    static const char *const stages[FV_STAGE_COUNT] = {"plan", "decode", "queue", "encode", "total", "send"};
    print_heading(out, "stage_seconds", "histogram", "Time of answered embed requests, by stage.");
    for (int stage = 0; stage < FV_STAGE_COUNT; stage++)
        print_stage(out, stages[stage], &metrics->stages[stage]);
}
