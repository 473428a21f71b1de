#include "pipeline/engine/schedule/lanes.h"

#include <stdlib.h>

static fv_lane *find_or_create(fv_lanes *lanes, const fv_job *job, bool moving)
{
    int64_t present = 0;
    fv_lane *lane;
    LIST_FOREACH (lane, lanes, link) {
        if (lane->priority != job->priority)
            continue;
        if (lane->client == job->client && lane->moving == moving)
            return lane;
        present = lane->present;
    }
    if (!(lane = malloc(sizeof *lane)))
        return NULL;
    *lane = (fv_lane){.client = job->client, .priority = job->priority, .moving = moving, .present = present};
    LIST_INSERT_HEAD(lanes, lane, link);
    return lane;
}

bool fv_lane_join(fv_lanes *lanes, fv_task *task)
{
    const bool has_sibling = task != task->entry->tasks && task[-1].lane;
    fv_lane *lane = has_sibling ? task[-1].lane : find_or_create(lanes, task->job, task->moving);
    if (!(task->lane = lane))
        return false;
    if (!lane->waiting.first)
        lane->next_turn = FV_MAX(lane->next_turn, lane->present);
    lane->members++;
    return true;
}

void fv_lane_leave(fv_task *task)
{
    fv_lane *lane = task->lane;
    if (!lane)
        return;
    task->lane = NULL;
    if (task->turn != FV_NO_TURN && !task->encode_started)
        lane->next_turn -= fv_patch_count(&task->geometry);
    if (--lane->members)
        return;
    LIST_REMOVE(lane, link);
    free(lane);
}

int64_t fv_lane_offer(const fv_task *task, int64_t lag)
{
    const fv_lane *lane = task->lane;
    const int64_t due = FV_MAX(lane->next_turn, FV_MAX(lane->present - lag, 0));
    const bool inherits = task->serial == 0 && task->job->place != FV_NO_TURN;
    return inherits ? FV_MIN(task->job->place, due) : due;
}

void fv_lane_take(fv_task *task, int64_t turn)
{
    fv_queue_remove(task);
    task->turn = turn;
    if (task->serial == 0)
        task->job->place = turn;
    task->lane->next_turn = FV_MAX(task->lane->next_turn, turn) + fv_patch_count(&task->geometry);
}

void fv_lanes_advance(fv_lanes *lanes, const fv_task *task)
{
    const int64_t end = task->turn + fv_patch_count(&task->geometry);
    if (end <= task->lane->present)
        return;
    fv_lane *lane;
    LIST_FOREACH (lane, lanes, link)
        if (lane->priority == task->job->priority)
            lane->present = end;
}
