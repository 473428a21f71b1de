/* The video readers' share of the decoding budget. A reader is parked between its range's segments, and
 * closed if its memory is needed: the range then opens another, which starts again from a keyframe. So
 * nothing that waits can hold the budget for ever. Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_DECODE_READERS_H
#define FV_PIPELINE_ENGINE_DECODE_READERS_H

#include "pipeline/engine/job/job.h"

/* It begins with `budget` set and the rest zero. */
typedef struct fv_readers {
    fv_budget *budget;
    LIST_HEAD(, fv_decode_range) parked;
    size_t busy_bytes;
} fv_readers;

/* What the segment's range must reserve before it can read: nothing if its reader is parked. */
size_t fv_reader_need(const fv_job_segment *segment);
/* Whether the segment could be read now. Readers at work leave half of the budget to pictures. */
bool fv_reader_is_available(const fv_readers *readers, const fv_job_segment *segment);
/* Reserves `bytes` for the segment's pixels, and what its range needs, closing parked readers to make room.
 * On success the range, if it has one, is busy. */
bool fv_readers_reserve(fv_readers *readers, fv_job_segment *segment, size_t bytes);
/* Marks a busy range as idle. If its reader is still open, it is parked. */
void fv_reader_park(fv_readers *readers, fv_decode_range *range);
/* Closes the range's reader if it is parked. */
void fv_reader_evict(fv_readers *readers, fv_decode_range *range);

/* Reads the next frame of a segment. The thread that made the range busy may call this without a lock. */
fovea_status fv_reader_read(fv_job_segment *segment, fv_frame *frame, fovea_error *err);

#endif
