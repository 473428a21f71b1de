/* The segments that no batch has taken yet, and the choice of the next one to decode. A segment waits in its
 * lane, is claimed by a decode worker, and waits again in the queue of decoded segments. A text goes from the
 * one to the other without a worker. Each tower has lanes and such a queue of its own.
 *
 * All but the first two functions need the scheduler's lock. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_BACKLOG_H
#define FV_PIPELINE_ENGINE_SCHEDULE_BACKLOG_H

#include "pipeline/engine/decode/sessions.h"
#include "pipeline/engine/schedule/queue.h"
#include "pipeline/engine/schedule/shares.h"

typedef struct fv_backlog fv_backlog;

/* Null if memory ran out. */
fv_backlog *fv_backlog_create(const fv_device_settings *settings, fv_budget *budget, fv_sessions *sessions,
                              fv_shares *shares);
/* Accepts null. */
void fv_backlog_destroy(fv_backlog *backlog);

/* Finds the segment's lane. Fails only for memory. */
bool fv_backlog_join(fv_backlog *backlog, fv_job_segment *segment);
/* Lets a segment that has joined wait for a worker. */
void fv_backlog_add(fv_job_segment *segment);
/* Call it when a segment ends, however it does. Returns whether that made room for another to be decoded. */
bool fv_backlog_leave(fv_backlog *backlog, fv_job_segment *segment);

/* The next segment to decode, or null if none may start now. *reserved is set to the bytes of the budget that
 * now belong to the caller. If its range has a session, the caller must decode it with that. */
fv_job_segment *fv_backlog_claim(fv_backlog *backlog, size_t *reserved);
/* Call it when the worker has finished with the segment, whatever the outcome. */
void fv_backlog_unclaim(fv_backlog *backlog, fv_job_segment *segment);
/* Follows that if a session declined the segment. It waits again, and the host has the rest of its video. */
void fv_backlog_decline(fv_backlog *backlog, fv_job_segment *segment);

/* Takes the next text out of its lane, or gives null if enough of them are ahead of it. */
fv_job_segment *fv_backlog_claim_text(fv_backlog *backlog);

/* The segments that follow it come along, each with the tag that its lane's share gives it. */
void fv_backlog_add_decoded(fv_backlog *backlog, fv_job_segment *segment);
const fv_queue *fv_backlog_decoded(const fv_backlog *backlog, const fv_tower_settings *tower);

/* Takes a decoded segment out for a batch. Nothing cancels it there. */
void fv_backlog_take(fv_backlog *backlog, fv_job_segment *segment);
/* Undoes that: the segment waits for a worker again, ahead of the later ones in its lane. */
void fv_backlog_return(fv_job_segment *segment);
/* Takes out a segment that will never be encoded, and frees its pixels and its reader or session. */
void fv_backlog_discard(fv_backlog *backlog, fv_job_segment *segment);

/* Sets the counts of waiting, decoding and decoded segments. */
void fv_backlog_report(const fv_backlog *backlog, fovea_stats *stats);

#endif
