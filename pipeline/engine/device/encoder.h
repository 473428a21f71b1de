/* A batch's way through the device: upload, compute, download, each on a stream of its own. All that it needs
 * is allocated before the first request. The device's towers share the streams and the buffers.
 *
 * One thread at a time uploads and computes; another may download an earlier batch meanwhile. On a host back
 * end nothing is copied: the tower reads the decoded pictures and writes the results where they lie. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_ENCODER_H
#define FV_PIPELINE_ENGINE_DEVICE_ENCODER_H

#include "pipeline/engine/device/batch.h"

typedef struct fv_encoder fv_encoder;

/* Null if memory ran out. Both arguments must outlive the encoder. */
fv_encoder *fv_encoder_create(fv_backend *backend, const fv_device_settings *settings);
/* Accepts null, and an encoder for which one of the next three failed. */
void fv_encoder_destroy(fv_encoder *encoder);

/* These two may run at the same time. */
fovea_status fv_encoder_load_towers(fv_encoder *encoder, fovea_error *err);
fovea_status fv_encoder_allocate(fv_encoder *encoder, fovea_error *err);
/* Follows both, since loading any tower may move the scratch that a graph points to. No other thread may use
 * the device meanwhile. */
fovea_status fv_encoder_record_graphs(fv_encoder *encoder, fovea_error *err);

fovea_memory_plan fv_encoder_memory(const fv_encoder *encoder);
fv_tower *fv_encoder_tower(fv_encoder *encoder, const fv_tower_settings *tower);

/* The encoder has a ring of settings->batches batches. This is the one that the `number`th launch uses. */
fv_batch *fv_encoder_batch(fv_encoder *encoder, uint64_t number);

/* A GPU no longer needs the frames' buffers once this returns. A host back end reads them as it computes. */
fovea_status fv_encoder_upload(fv_encoder *encoder, fv_batch *batch, fovea_error *err);
/* Queues the work of the batch that was last uploaded. */
void fv_encoder_compute(fv_encoder *encoder, fv_batch *batch);
/* Waits for the batch, and fills its `flags` and its segments' `out`. For `poll`, see polling.h. */
fovea_status fv_encoder_download(fv_encoder *encoder, fv_batch *batch, bool poll, fovea_error *err);
/* From any thread: once this returns, no download writes to a segment's `out`, even if it has begun. */
void fv_encoder_disable_downloads(fv_encoder *encoder);

#endif
