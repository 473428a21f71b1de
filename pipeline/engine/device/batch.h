/* Segments that go through a tower together, with the memory and events that last until they are back. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_BATCH_H
#define FV_PIPELINE_ENGINE_DEVICE_BATCH_H

#include "pipeline/engine/device/pinned_transfer.h"
#include "pipeline/engine/job/job.h"
#include "pipeline/engine/settings/settings.h"

/* What the device reports of a segment besides its result. */
typedef struct fv_segment_flags {
    int32_t not_finite;
    int32_t returned; /* the host must decode it instead, and the result means nothing */
} fv_segment_flags;

typedef struct fv_batch {
    const fv_tower_settings *tower;
    fv_job_segment **segments; /* usage.segments of them */
    fv_batch_usage usage;
    fv_segment_flags *flags; /* of each segment, after the download */
    fovea_error error;       /* of the launch */
    double charged_ms;       /* to its tower's share, until its real time is known */
    bool answered;           /* its segments were ended, by the completer or by the watchdog */

    /* For the encoder. `input` follows `output` in one allocation on the device. The tower has read it all
     * before it writes any result, so the many arrays of `layers` may run on into it.
     *
     * A back end that computes in host memory has no `input`, and writes most results in place. Its `output`
     * is for logits, which are written with padding that a reply has no room for. */
    fv_backend *backend;
    uint8_t *output;        /* the flags, then the results */
    uint8_t *input;         /* position tables, then the frames' buffers */
    fv_copy_range *results; /* where they go: the flags, then arrays by segment, picture and layer */
    int result_count;
    size_t uploaded_bytes;
    uint64_t input_version; /* rises whenever work is queued that writes `input` */
    fv_event *uploaded, *started, *computed;
} fv_batch;

/* Allocates all but `input` and `output`. Close the batch even if this fails. */
fovea_status fv_batch_open(fv_batch *batch, fv_backend *backend, int max_segments, fovea_error *err);
/* Frees `output` too. Accepts a zeroed batch. */
void fv_batch_close(fv_batch *batch);

/* Clears the flags, and fills `results` from the segments. */
void fv_batch_lay_out_results(fv_batch *batch);

/* Where the back end writes one of them. */
void *fv_batch_written_at(const fv_batch *batch, int result);
/* On a host back end, copies those that were not written in place. */
void fv_batch_copy_results(const fv_batch *batch);

/* Waits until the device has computed the batch. */
fovea_status fv_batch_wait(const fv_batch *batch, fovea_error *err);
/* How long that took on the device, once it is done. */
double fv_batch_compute_ms(const fv_batch *batch);

/* Takes `bytes` from the end of an area of which `*used` are taken, and returns their offset. */
static inline size_t fv_area_append(size_t *used, size_t bytes)
{
    const size_t offset = *used;
    *used += fv_staging_size(bytes);
    return offset;
}

#endif
