/* The towers' shares of the device's time. Models that have work get equal time, however many clients each
 * has, and a model's two towers divide its time equally. Within a tower, lanes.h shares it out among clients.
 *
 * A batch is charged its estimated time when it is launched, and its measured time when it is back. Whoever
 * has had the least goes next. The device never waits for a tower whose turn it is, so one whose clients
 * await each answer would lose a whole batch of another's after each of its own. Such a tower counts as
 * *expected*: it keeps its claim, and others run only short batches until it is back. One that is idle earns
 * nothing.
 *
 * All but the first two functions need the scheduler's lock. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_SHARES_H
#define FV_PIPELINE_ENGINE_SCHEDULE_SHARES_H

#include "pipeline/engine/device/batch.h"

typedef struct fv_shares fv_shares;

/* Null if memory ran out. */
fv_shares *fv_shares_create(const fv_device_settings *settings);
/* Accepts null. */
void fv_shares_destroy(fv_shares *shares);

/* Call it with 1 for each segment that is submitted, and with -1 when that ends. */
void fv_shares_count_segment(fv_shares *shares, const fv_tower_settings *tower, int change);

/* Whether the tower of segment `a` is served before that of `b`, where each is the first of its tower. */
bool fv_shares_prefer(const fv_shares *shares, const fv_job_segment *a, const fv_job_segment *b);
/* Whether an expected tower has a better claim than this one. */
bool fv_shares_is_out_of_turn(const fv_shares *shares, const fv_tower_settings *tower);
/* The most patches for the tower's next batch. While another is expected, a slow tower takes short turns. */
int fv_shares_batch_patches(const fv_shares *shares, const fv_tower_settings *tower);

/* Sets the charged_ms of a batch that is filled. */
void fv_shares_charge(fv_shares *shares, fv_batch *batch);
/* Corrects that, now that the batch has taken `ms`. */
void fv_shares_settle(fv_shares *shares, const fv_batch *batch, double ms);
/* Forgets who has had what, but not the towers' speeds. */
void fv_shares_clear(fv_shares *shares);

/* The least time for a row that any of the tower's batches has taken, or 0 before the first. */
double fv_shares_ms_per_row(const fv_shares *shares, const fv_tower_settings *tower);
void fv_shares_set_ms_per_row(fv_shares *shares, const fv_tower_settings *tower, double ms);

#endif
