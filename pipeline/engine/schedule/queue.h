/* Tasks that wait, in the order in which they will be served. Not thread-safe. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_QUEUE_H
#define FV_PIPELINE_ENGINE_SCHEDULE_QUEUE_H

#include "pipeline/engine/job/job.h"

struct fv_queue {
    fv_task *first, *last;
    int64_t count, patches;
};

/* The engine's whole queue discipline: whether `a`, given that turn, is served before `b`, given its. */
bool fv_task_precedes(const fv_task *a, int64_t a_turn, const fv_task *b, int64_t b_turn);

void fv_queue_add(fv_queue *queue, fv_task *task);
void fv_queue_remove(fv_task *task);

#endif
