/* From a segment's payloads to frames that a batch can take. */
#ifndef FV_PIPELINE_ENGINE_DECODE_DECODE_H
#define FV_PIPELINE_ENGINE_DECODE_DECODE_H

#include "pipeline/engine/job/job.h"

/* What one thread decodes with. */
typedef struct fv_segment_decoder {
    fv_budget *budget;
    fv_fault *fault;
    double queued_ms; /* of work that the device has before the next segment; the owner keeps it up to date */

    /* These two surround each use of the device, in which the thread may hang. `outcome` is how it went. If
     * either fails, decoding stops without reading the payload again, since its job may have been answered.
     */
    fovea_status (*enter_device)(void *context, fovea_error *err);
    fovea_status (*leave_device)(void *context, const fovea_error *outcome, fovea_error *err);
    void *context;
} fv_segment_decoder;

/* The host memory that decoding a segment holds at its peak, not counting a video's reader. */
size_t fv_decode_need(const fv_job_segment *segment);

/* The caller has reserved *reserved bytes of the budget, at least fv_decode_need. The frames' buffers take
 * over part of that, and the caller releases what is left. Free the pixels even if this fails. */
fovea_status fv_decode_segment(const fv_segment_decoder *decoder, fv_job_segment *segment, size_t *reserved,
                               fovea_error *err);

#endif
