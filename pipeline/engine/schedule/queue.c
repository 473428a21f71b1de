#include "pipeline/engine/schedule/queue.h"

bool fv_task_precedes(const fv_task *a, int64_t a_turn, const fv_task *b, int64_t b_turn)
{
    if (a->job->priority != b->job->priority)
        return a->job->priority > b->job->priority;
    if (a_turn != b_turn)
        return a_turn < b_turn;
    if (a->moving != b->moving)
        return b->moving;
    if (a->job->arrival != b->job->arrival)
        return a->job->arrival < b->job->arrival;
    return a->serial < b->serial;
}

void fv_queue_add(fv_queue *queue, fv_task *task)
{
    /* From the back, where nearly every task belongs. */
    fv_task *before = queue->last;
    while (before && fv_task_precedes(task, task->turn, before, before->turn))
        before = before->previous;

    task->queue = queue;
    task->previous = before;
    task->next = before ? before->next : queue->first;
    *(before ? &before->next : &queue->first) = task;
    *(task->next ? &task->next->previous : &queue->last) = task;
    queue->count++;
    queue->patches += fv_patch_count(&task->geometry);
}

void fv_queue_remove(fv_task *task)
{
    fv_queue *queue = task->queue;
    *(task->previous ? &task->previous->next : &queue->first) = task->next;
    *(task->next ? &task->next->previous : &queue->last) = task->previous;
    queue->count--;
    queue->patches -= fv_patch_count(&task->geometry);
    task->queue = NULL;
}
