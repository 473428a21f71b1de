/* A batch's way through the device: upload, compute, download, each on a stream of its own.
 *
 * One thread at a time uploads and computes; another may download an earlier batch meanwhile. On a host back
 * end nothing is copied: the tower reads the decoded pictures and writes the results where they lie. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_ENCODER_H
#define FV_PIPELINE_ENGINE_DEVICE_ENCODER_H

#include "pipeline/engine/device/pinned_transfer.h"
#include "pipeline/engine/job/job.h"
#include "pipeline/engine/settings/settings.h"

typedef struct fv_batch {
    fv_task **tasks; /* load.segments of them */
    fv_load load;
    int32_t *not_finite; /* by task, after the download */
    fovea_error error;   /* of the device */
    bool answered;       /* by the completer or by the watchdog, whichever came first */

    uint8_t *input;  /* on the device: position tables, then the tasks' buffers */
    uint8_t *output; /* on the device: the not_finite flags, then results */
    fv_parcel *results;
    fv_event *uploaded, *started, *computed;
} fv_batch;

typedef struct fv_encoder {
    fv_backend *backend;
    const fv_model *model;
    const fv_settings *settings;
    fv_tower *tower;
    fv_stream *stream;
    fv_conveyor up, down;
    fv_batch batches[FV_MAX_BATCHES];

    /* On the device. Only the compute stream uses them, so batches share them. */
    uint8_t *scratch, *resized, *zeros;
    size_t device_bytes;

    /* On the host: the batch that was last uploaded. */
    uint8_t *tables;
    fv_parcel *parcels;
    fv_segment *segments;
    fv_resize_job *resizes;
    fv_output_job *output_jobs;
    int parcel_count, resize_count;
} fv_encoder;

/* These two may run at once, on an encoder with its first three fields set and the rest zero. */
fovea_status fv_encoder_load_tower(fv_encoder *encoder, fovea_error *err);
fovea_status fv_encoder_allocate(fv_encoder *encoder, fovea_error *err);
/* Accepts an encoder that is zeroed or partly built. */
void fv_encoder_close(fv_encoder *encoder);
fovea_memory_plan fv_encoder_memory(const fv_encoder *encoder);

/* Whether the frame's source travels as it is, for the device to resize. */
bool fv_encoder_resizes(const fv_encoder *encoder, const fv_frame *frame, const fv_geometry *geometry);
/* Fails if the segment would not fit a batch even alone. */
fovea_status fv_encoder_check(const fv_encoder *encoder, const fv_task *task, fovea_error *err);
/* Adds a decoded task to a batch's load, unless the batch is too full for it. An empty one never is. */
bool fv_encoder_fit(const fv_encoder *encoder, fv_load *load, const fv_task *task);

/* A device no longer needs the tasks' pixels once this returns; a host back end does until it has computed.
 */
fovea_status fv_encoder_upload(fv_encoder *encoder, fv_batch *batch, fovea_error *err);
/* Queues the work of the batch that was last uploaded, between its `started` and `computed`. */
void fv_encoder_compute(fv_encoder *encoder, fv_batch *batch);
/* Waits for the batch, and fills its tasks' `out` and its `not_finite`. */
fovea_status fv_encoder_download(fv_encoder *encoder, fv_batch *batch, fovea_error *err);

#endif
