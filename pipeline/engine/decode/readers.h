/* The video readers' share of the decoding budget. A reader is parked between its run's tasks, and closed if
 * its memory is needed: the run then opens another, which starts again from a keyframe. So nothing that waits
 * can hold the budget for ever. Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_DECODE_READERS_H
#define FV_PIPELINE_ENGINE_DECODE_READERS_H

#include "pipeline/engine/job/job.h"

typedef struct fv_readers {
    fv_budget *budget;
    LIST_HEAD(, fv_run) parked;
    size_t busy_bytes;
} fv_readers;

/* What the task's run must reserve before it can read: nothing if its reader is parked. */
size_t fv_reader_need(const fv_task *task);
/* Whether the task could be read now. Readers at work leave half of the budget to pictures. */
bool fv_reader_is_available(const fv_readers *readers, const fv_task *task);
/* Reserves `bytes` for the task's pixels, and what its run needs, closing parked readers to make room. On
 * success the run, if it has one, is busy. */
bool fv_readers_reserve(fv_readers *readers, fv_task *task, size_t bytes);
/* Ends a busy run's turn. If it still has its reader, that is parked. */
void fv_reader_park(fv_readers *readers, fv_run *run);
/* Closes the run's reader if it is parked. */
void fv_reader_evict(fv_readers *readers, fv_run *run);

/* For the thread that made the run busy, without the lock: reads a task's frames, in order. */
fovea_status fv_reader_read(fv_task *task, fv_frame *frame, fovea_error *err);

#endif
