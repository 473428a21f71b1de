/* Fair shares, by start-time fair queuing with patches for time.
 *
 * Undecoded tasks wait in lanes: one for each client and priority, and another for that client's videos, so
 * that they do not hold up its pictures. A task's turn is the count of patches that its lane has had before
 * it, and the lowest turn goes first. A lane that was empty starts from the present, so idleness earns
 * nothing. Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_LANES_H
#define FV_PIPELINE_ENGINE_SCHEDULE_LANES_H

#include "pipeline/engine/schedule/queue.h"

struct fv_lane {
    uint64_t client;
    int priority;
    bool moving;
    fv_queue waiting;
    size_t members;    /* tasks that have not ended, waiting or not */
    int64_t next_turn; /* for the next task that a worker takes */
    int64_t present;   /* how far batches have got; the same in all lanes of a priority */
    LIST_ENTRY(fv_lane) link;
};

typedef LIST_HEAD(fv_lanes, fv_lane) fv_lanes;

/* Sets the task's lane. Fails only for memory. */
bool fv_lane_join(fv_lanes *lanes, fv_task *task);
/* A task that had a turn but never reached a batch gives its patches back. */
void fv_lane_leave(fv_task *task);

/* The turn that a waiting task would get. No lane falls more than `lag` behind the present. */
int64_t fv_lane_offer(const fv_task *task, int64_t lag);
/* Takes a task out of its lane's queue, with the turn that it was offered. */
void fv_lane_take(fv_task *task, int64_t turn);
/* Notes that a batch has taken the task. */
void fv_lanes_advance(fv_lanes *lanes, const fv_task *task);

#endif
