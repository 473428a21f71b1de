/* Shares out the device's sessions, and the frame pool that they fill. A range keeps its session until it
 * ends or is declined. A segment keeps its block of the pool until it ends, since its batch reads it there.
 * Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_DECODE_SESSIONS_H
#define FV_PIPELINE_ENGINE_DECODE_SESSIONS_H

#include "pipeline/engine/decode/session.h"

typedef struct fv_sessions fv_sessions;

/* There may be none. Destroy *created even if this fails. */
fovea_status fv_sessions_create(const fv_device_settings *settings, fv_backend *backend,
                                fv_sessions **created, fovea_error *err);
/* Accepts null. */
void fv_sessions_destroy(fv_sessions *sessions);

/* Call it once for each video that is submitted with `for_device` set. */
void fv_sessions_expect(fv_sessions *sessions, const fv_job_item *item);

/* Whether a session could decode this segment now, given that its range is not busy. */
bool fv_sessions_can_take(const fv_sessions *sessions, const fv_job_segment *segment);
/* If so, this gives it a block, and makes its range busy with a session. */
void fv_sessions_take(fv_sessions *sessions, fv_job_segment *segment);
/* Marks such a range as idle, and takes its session back if that has left it. */
void fv_sessions_park(fv_sessions *sessions, fv_decode_range *range);
/* Takes the range's session back, if it has one and is not busy. */
void fv_sessions_evict(fv_sessions *sessions, fv_decode_range *range);
/* Returns whether the segment had a block. */
bool fv_sessions_free_block(fv_sessions *sessions, fv_job_segment *segment);

#endif
