#include "server/support/metrics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "base/error.h"
#include "base/process.h"

/* The last bucket has no bound. */
static const double bounds_ms[FV_BUCKET_COUNT - 1] = {0.5, 1,   2.5,  5,    10,   25,    50,   100,
                                                      250, 500, 1000, 2500, 5000, 10000, 30000};

/* ---- Recording ---- */

/* The text format allows any UTF-8 in a label's value, but for three characters. Null if memory ran out. */
static char *label_for(const char *name)
{
    char *label = malloc(sizeof "model=\"\"" + 2 * strlen(name));
    if (!label)
        return NULL;
    char *end = stpcpy(label, "model=\"");
    for (; *name; name++) {
        if (strchr("\\\"\n", *name))
            *end++ = '\\';
        *end++ = (char)(*name == '\n' ? 'n' : *name);
    }
    stpcpy(end, "\"");
    fv_sanitize_text(label);
    return label;
}

fovea_status fv_metrics_add_model(fv_metrics *metrics, const fovea_info *model, fovea_error *err)
{
    fv_model_metrics *m = &metrics->models[metrics->model_count];
    if (!(m->label = label_for(model->model)))
        return fv_fail_memory(err);
    snprintf(m->info_labels, sizeof m->info_labels, "family=\"%s\",fingerprint=\"%s\"", model->family,
             model->fingerprint);
    m->batch_patches = (uint64_t)FV_MAX(model->options.batch_patches, 1);
    metrics->model_count++;
    return FOVEA_OK;
}

void fv_metrics_free(fv_metrics *metrics)
{
    while (metrics->model_count)
        free(metrics->models[--metrics->model_count].label);
}

void fv_histogram_add(fv_histogram *histogram, double ms)
{
    size_t bucket = 0;
    while (bucket < FV_COUNT(bounds_ms) && ms > bounds_ms[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum_us += (uint64_t)(FV_MAX(ms, 0) * 1e3);
}

void fv_metrics_read_engine(fv_metrics *metrics, size_t model, fovea_engine *engine)
{
    const fovea_stats stats = fovea_statistics(engine);
    fv_model_metrics *m = &metrics->models[model];
    metrics->decoding_bytes = stats.decoding_bytes;
    m->queued_patches = (uint64_t)stats.queued_patches;
    m->patches = stats.patches;
    m->batches = stats.batches;
    m->decoded_pictures = stats.decoded_pictures;
    m->uploaded_bytes = stats.uploaded_bytes;
    m->device_jpegs = stats.device_jpegs;
    m->returned_jpegs = stats.returned_jpegs;
    m->device_frames = stats.device_frames;
    m->returned_videos = stats.returned_videos;
    m->compute_us = (uint64_t)(stats.compute_ms * 1e3);
    for (int i = 0; i < FOVEA_FILL_BUCKETS; i++)
        m->batch_fill[i] = stats.batch_fill[i];
}

/* ---- Printing ---- */

#define FOR_EACH_MODEL(model, metrics)                        \
    for (const fv_model_metrics *(model) = (metrics)->models; \
         (model) < (metrics)->models + (metrics)->model_count; (model)++)

/* Adds up a counter over all the models. `of_first` points to it in the first of them. */
static uint64_t total(const fv_metrics *metrics, const fv_count *of_first)
{
    const ptrdiff_t offset = (const char *)of_first - (const char *)metrics->models;
    uint64_t sum = 0;
    FOR_EACH_MODEL (model, metrics)
        sum += *(const fv_count *)((const char *)model + offset);
    return sum;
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

/* `labels` are those that come before the code, and may be empty. */
static void print_code(FILE *out, const char *name, const char *labels, int status, uint64_t value)
{
    fprintf(out, "fovea_%s{%s%scode=\"%s\"} %" PRIu64 "\n", name, labels, *labels ? "," : "",
            fovea_status_name(status), value);
}

static void print_histogram(FILE *out, const char *name, const char *label, const fv_histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i < FV_BUCKET_COUNT; i++) {
        char bound[16] = "+Inf";
        if (i < FV_COUNT(bounds_ms))
            snprintf(bound, sizeof bound, "%g", bounds_ms[i] * 1e-3);
        count += histogram->buckets[i];
        fprintf(out, "fovea_%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, label, bound, count);
    }
    fprintf(out, "fovea_%s_sum{%s} %.6f\n", name, label, (double)histogram->sum_us * 1e-6);
    fprintf(out, "fovea_%s_count{%s} %" PRIu64 "\n", name, label, count);
}

static void print_batches(const fv_metrics *m, FILE *out)
{
    print_heading(out, "compute_seconds_total", "counter", "Time that the device spent on batches.");
    fprintf(out, "fovea_compute_seconds_total %.6f\n", (double)total(m, &m->models->compute_us) * 1e-6);

    print_heading(out, "batch_fill", "histogram", "A batch's patches, as a share of batch_patches.");
    uint64_t count = 0;
    for (int i = 1; i <= FOVEA_FILL_BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (i < FOVEA_FILL_BUCKETS)
            snprintf(bound, sizeof bound, "%g", (double)i / FOVEA_FILL_BUCKETS);
        count += total(m, &m->models->batch_fill[i - 1]);
        fprintf(out, "fovea_batch_fill_bucket{le=\"%s\"} %" PRIu64 "\n", bound, count);
    }
    double fill = 0;
    FOR_EACH_MODEL (model, m)
        fill += (double)model->patches / (double)model->batch_patches;
    fprintf(out, "fovea_batch_fill_sum %.6f\n", fill);
    fprintf(out, "fovea_batch_fill_count %" PRIu64 "\n", count);
}

static void print_counters(const fv_metrics *m, FILE *out)
{
    print_heading(out, "requests_total", "counter", "Well-formed requests.");
    for (int op = 0, length; op < FV_OP_COUNT; op++) {
        const char *name = fv_choice_at(FV_WIRE_OPS, op, &length);
        fprintf(out, "fovea_requests_total{op=\"%.*s\"} %" PRIu64 "\n", length, name, m->requests[op]);
    }
    print_heading(out, "request_errors_total", "counter", "Requests that failed whole.");
    for (int status = FOVEA_OK + 1; status < FV_STATUS_COUNT; status++)
        print_code(out, "request_errors_total", "", status, m->request_errors[status]);
    print_heading(out, "items_total", "counter", "Items of answered embed requests.");
    for (int status = FOVEA_OK; status < FV_STATUS_COUNT; status++)
        print_code(out, "items_total", "", status, total(m, &m->models->items[status]));

    print_one(out, "patches_total", "counter", "Patches encoded.", total(m, &m->models->patches));
    print_one(out, "decoded_pictures_total", "counter", "Picture files decoded, once for all their crops.",
              total(m, &m->models->decoded_pictures));
    print_one(out, "uploaded_bytes_total", "counter", "Bytes that batches sent to the GPU.",
              total(m, &m->models->uploaded_bytes));
    print_one(out, "device_jpegs_total", "counter", "JPEGs given to the GPU's decoder.",
              total(m, &m->models->device_jpegs));
    print_one(out, "returned_jpegs_total", "counter", "JPEGs that it returned to the host.",
              total(m, &m->models->returned_jpegs));
    print_one(out, "device_frames_total", "counter", "Sampled frames that the GPU decoded.",
              total(m, &m->models->device_frames));
    print_one(out, "returned_videos_total", "counter", "Videos that it left to the host.",
              total(m, &m->models->returned_videos));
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

/* These are metrics of their own, since a label on the totals would break the queries that match them. */
static void print_models(const fv_metrics *m, FILE *out)
{
    print_heading(out, "model_info", "gauge", "The models that are served.");
    FOR_EACH_MODEL (model, m)
        fprintf(out, "fovea_model_info{%s,%s} 1\n", model->label, model->info_labels);
    print_heading(out, "model_queued_patches", "gauge", "A model's patches, admitted and not yet encoded.");
    FOR_EACH_MODEL (model, m)
        fprintf(out, "fovea_model_queued_patches{%s} %" PRIu64 "\n", model->label, model->queued_patches);
    print_heading(out, "model_patches_total", "counter", "A model's patches encoded.");
    FOR_EACH_MODEL (model, m)
        fprintf(out, "fovea_model_patches_total{%s} %" PRIu64 "\n", model->label, model->patches);
    print_heading(out, "model_batches_total", "counter", "A model's batches.");
    FOR_EACH_MODEL (model, m)
        fprintf(out, "fovea_model_batches_total{%s} %" PRIu64 "\n", model->label, model->batches);
    print_heading(out, "model_compute_seconds_total", "counter", "Time that the device spent on them.");
    FOR_EACH_MODEL (model, m)
        fprintf(out, "fovea_model_compute_seconds_total{%s} %.6f\n", model->label,
                (double)model->compute_us * 1e-6);

    print_heading(out, "model_request_errors_total", "counter", "A model's requests that failed whole.");
    FOR_EACH_MODEL (model, m)
        for (int status = FOVEA_OK + 1; status < FV_STATUS_COUNT; status++)
            print_code(out, "model_request_errors_total", model->label, status,
                       model->request_errors[status]);
    print_heading(out, "model_items_total", "counter", "Items of a model's answered embed requests.");
    FOR_EACH_MODEL (model, m)
        for (int status = FOVEA_OK; status < FV_STATUS_COUNT; status++)
            print_code(out, "model_items_total", model->label, status, model->items[status]);
    print_heading(out, "model_request_seconds", "histogram", "Their time from arrival to answer.");
    FOR_EACH_MODEL (model, m)
        print_histogram(out, "model_request_seconds", model->label, &model->latency);
}

void fv_metrics_print(const fv_metrics *metrics, FILE *out)
{
    print_one(out, "ready", "gauge", "Whether requests are being admitted.", metrics->ready);
    print_one(out, "connections", "gauge", "Open connections.", metrics->connections);
    print_one(out, "admitted_requests", "gauge", "Requests admitted and not yet sent off.",
              metrics->admitted);
    print_one(out, "queued_patches", "gauge", "Patches admitted and not yet encoded.",
              total(metrics, &metrics->models->queued_patches));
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
    for (int stage = 0; stage < FV_STAGE_COUNT; stage++) {
        char label[32];
        snprintf(label, sizeof label, "stage=\"%s\"", stages[stage]);
        print_histogram(out, "stage_seconds", label, &metrics->stages[stage]);
    }
    print_models(metrics, out);
}
