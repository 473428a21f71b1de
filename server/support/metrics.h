/* What the server counts. The front's thread writes, and any thread may read. */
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
    _Atomic bool ready, failed;
    fv_count requests[FV_OP_COUNT], request_errors[FV_STATUS_COUNT], items[FV_STATUS_COUNT];
    fv_count received_bytes, socket_reply_bytes, shm_reply_bytes;
    fv_count dropped_replies, evictions, refused_connections, denied_keys, cache_hits, cache_misses;
    fv_count connections, admitted, queue_bytes, queue_limit, cache_bytes, shm_regions, shm_bytes; /* now */
    fv_count shm_spare_bytes;
    fv_histogram stages[FV_STAGE_COUNT];

    /* Copies of the engine's. */
    fv_count queued_patches, decoding_bytes, batch_patches, patches, compute_us;
    fv_count batch_fill[FOVEA_FILL_BUCKETS];
} fv_metrics;

void fv_histogram_add(fv_histogram *histogram, double ms);
void fv_metrics_read_engine(fv_metrics *metrics, fovea_engine *engine);

/* In Prometheus's text format. */
void fv_metrics_print(const fv_metrics *metrics, FILE *out);

#endif
