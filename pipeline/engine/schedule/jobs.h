/* The life of jobs from submission to their one answer: cancelling, deadlines, streams and failure.
 *
 * A job is finished when its last segment ends. Its `done` must run without the lock, so it is left to the
 * next fv_jobs_deliver. All but the first two functions need the scheduler's lock. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_JOBS_H
#define FV_PIPELINE_ENGINE_SCHEDULE_JOBS_H

#include "pipeline/engine/schedule/backlog.h"
#include "pipeline/engine/schedule/lock.h"

typedef struct fv_jobs fv_jobs;

/* Null if memory ran out. */
fv_jobs *fv_jobs_create(fv_lock *lock, fv_backlog *backlog);
/* Gives up the engine's share in the stranded jobs. Accepts null. */
void fv_jobs_destroy(fv_jobs *jobs);

/* Takes a job whose results are prepared, and queues its segments. */
void fv_jobs_add(fv_jobs *jobs, fv_job *job);
void fv_jobs_cancel(fv_jobs *jobs, fv_job *job);
/* Fails the jobs that have waited beyond their deadline. */
void fv_jobs_expire(fv_jobs *jobs);
/* Calls the finished jobs' `done`. Returns whether there were any, and so whether it let go of the lock. */
bool fv_jobs_deliver(fv_jobs *jobs);

/* Queues the texts that are next in line for a batch. */
void fv_jobs_advance_texts(fv_jobs *jobs);
/* A worker has decoded the segment, or has failed with `error`. Queues it for a batch, or ends it. */
void fv_jobs_segment_decoded(fv_jobs *jobs, fv_job_segment *segment, const fovea_error *error);
/* In place of that, if a session declined the segment. Queues it for the host to decode, or ends it. */
void fv_jobs_segment_declined(fv_jobs *jobs, fv_job_segment *segment);
/* Ends a segment that a batch took. `error`, unless null, fails its item. The caller frees its pixels. */
void fv_jobs_segment_encoded(fv_jobs *jobs, fv_job_segment *segment, const fovea_error *error);
/* The device could not decode a segment that a batch took. Queues it for the host to decode, or ends it. */
void fv_jobs_segment_returned(fv_jobs *jobs, fv_job_segment *segment);

/* Records that the device has failed. That fails every job that waits, and all later ones. */
void fv_jobs_fail_device(fv_jobs *jobs, const fovea_error *cause);
/* Its status is FOVEA_OK until then. */
const fovea_error *fv_jobs_device_failure(const fv_jobs *jobs);
/* After the device has failed: ends a segment that a batch or a worker holds, and fails its whole job. */
void fv_jobs_segment_lost(fv_jobs *jobs, fv_job_segment *segment);

/* Jobs that were submitted, and whose `done` has not yet returned. */
int64_t fv_jobs_count(const fv_jobs *jobs);
/* The same for one model, and their patches that are not yet encoded. */
int64_t fv_jobs_count_of(const fv_jobs *jobs, int model_index);
int64_t fv_jobs_queued_patches(const fv_jobs *jobs, int model_index);
/* Whether the only unfinished job is a single text. Its answer is then near, and no core has other work. */
bool fv_jobs_is_lone_query(const fv_jobs *jobs);
/* No job expires before this, which may be infinite. */
double fv_jobs_next_deadline(const fv_jobs *jobs);

#endif
