/* The numbers that /metrics shows. The event loop writes them and the HTTP thread reads them. They are output
 * only: a gauge is a copy of a value that its module keeps, and no decision of the server depends on one. */
#ifndef FV_SERVER_SUPPORT_METRICS_H
#define FV_SERVER_SUPPORT_METRICS_H

#include <fovea/fovea.h>
#include <stdio.h>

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

typedef struct fv_metrics {
    /* Counters. */
    fv_count requests[FV_OP_COUNT], request_errors[FV_STATUS_COUNT], items[FV_STATUS_COUNT];
    fv_count received_bytes, socket_reply_bytes, shm_reply_bytes;
    fv_count dropped_replies, displaced, evictions, refused_connections, denied_keys, cache_hits,
        cache_misses;
    fv_histogram stages[FV_STAGE_COUNT];

    /* Gauges. */
    fv_count ready, connections, admitted, queue_bytes, queue_limit, cache_bytes;
    fv_count shm_regions, shm_bytes, shm_spare_bytes;

    /* Copies of the engine's statistics, which fv_metrics_read_engine refreshes. */
    fv_count queued_patches, decoding_bytes, batch_patches, patches, compute_us, device_jpegs, returned_jpegs;
    fv_count device_frames, returned_videos;
    fv_count batch_fill[FOVEA_FILL_BUCKETS];
} fv_metrics;

void fv_histogram_add(fv_histogram *histogram, double ms);
void fv_metrics_read_engine(fv_metrics *metrics, fovea_engine *engine);

/* Prints every metric in Prometheus's text format. */
void fv_metrics_print(const fv_metrics *metrics, FILE *out);

#endif
