/* The numbers that /metrics shows. The event loop writes them and the HTTP thread reads them. They are output
 * only: a gauge is a copy of a value that its module keeps, and no decision of the server depends on one. */
#ifndef FV_SERVER_SUPPORT_METRICS_H
#define FV_SERVER_SUPPORT_METRICS_H

#include <fovea/fovea.h>
#include <stdio.h>

#include "base/ranges.h"
#include "protocol/request.h"

typedef _Atomic uint64_t fv_count;

typedef enum fv_stage {
    FV_STAGE_PLAN,
    FV_STAGE_DECODE,
    FV_STAGE_QUEUE,
    FV_STAGE_ENCODE,
    FV_STAGE_TOTAL,
    FV_STAGE_SEND,
    FV_STAGE_COUNT
} fv_stage;

enum { FV_STATUS_COUNT = FOVEA_INTERNAL + 1, FV_BUCKET_COUNT = 16 };

typedef struct fv_histogram {
    fv_count buckets[FV_BUCKET_COUNT], sum_us;
} fv_histogram;

/* One model's share. The server's totals of these are summed as they are printed. */
typedef struct fv_model_metrics {
    char *label;           /* model="NAME" */
    char info_labels[128]; /* those that fovea_model_info has besides */
    uint64_t batch_patches;

    fv_count request_errors[FV_STATUS_COUNT], items[FV_STATUS_COUNT];
    fv_histogram latency;

    /* Copies of its engine's statistics, which fv_metrics_read_engine refreshes. */
    fv_count queued_patches, patches, batches, compute_us;
    fv_count device_jpegs, returned_jpegs, device_frames, returned_videos;
    fv_count decoded_pictures, uploaded_bytes;
    fv_count batch_fill[FOVEA_FILL_BUCKETS];
} fv_model_metrics;

typedef struct fv_metrics {
    /* Counters. */
    fv_count requests[FV_OP_COUNT], request_errors[FV_STATUS_COUNT];
    fv_count received_bytes, socket_reply_bytes, shm_reply_bytes;
    fv_count dropped_replies, displaced, evictions, refused_connections, denied_keys, cache_hits,
        cache_misses;
    fv_histogram stages[FV_STAGE_COUNT];

    /* Gauges. */
    fv_count ready, connections, admitted, queue_bytes, queue_limit, decoding_bytes, cache_bytes;
    fv_count shm_regions, shm_bytes, shm_spare_bytes;

    fv_model_metrics models[FV_MODELS_HIGH];
    fv_count model_count; /* the pages are served while the models load, so this is raised last */
} fv_metrics;

/* Call it for each model, in order. */
fovea_status fv_metrics_add_model(fv_metrics *metrics, const fovea_info *model, fovea_error *err);
/* Frees the models' labels, once nothing prints them any more. */
void fv_metrics_free(fv_metrics *metrics);

void fv_histogram_add(fv_histogram *histogram, double ms);
void fv_metrics_read_engine(fv_metrics *metrics, size_t model, fovea_engine *engine);

/* Prints every metric in Prometheus's text format. */
void fv_metrics_print(const fv_metrics *metrics, FILE *out);

#endif
