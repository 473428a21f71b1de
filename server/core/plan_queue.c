#include "server/core/plan_queue.h"

#include <math.h>
#include <stdlib.h>

/* A lane is never empty, and its first entry stands for what they have in common. */
typedef struct fv_plan_lane {
    struct fv_plan_entries entries;
    LIST_ENTRY(fv_plan_lane) link;
} fv_plan_lane;

void fv_plan_queue_init(fv_plan_queue *queue, fv_mailbox *mailbox)
{
    queue->mailbox = mailbox;
    TAILQ_INIT(&queue->by_deadline);
}

/* ---- Deadlines ---- */

static void watch_deadline(fv_plan_queue *queue, fv_plan_entry *entry)
{
    fv_plan_entry *ahead = TAILQ_LAST(&queue->by_deadline, fv_plan_entries);
    while (ahead && ahead->deadline_ms > entry->deadline_ms)
        ahead = TAILQ_PREV(ahead, fv_plan_entries, by_deadline);
    if (ahead)
        TAILQ_INSERT_AFTER(&queue->by_deadline, ahead, entry, by_deadline);
    else
        TAILQ_INSERT_HEAD(&queue->by_deadline, entry, by_deadline);
    entry->timed = true;
}

static void forget_deadline(fv_plan_queue *queue, fv_plan_entry *entry)
{
    if (entry->timed)
        TAILQ_REMOVE(&queue->by_deadline, entry, by_deadline);
    entry->timed = false;
}

fv_plan_entry *fv_plan_queue_most_pressing(const fv_plan_queue *queue)
{
    return TAILQ_FIRST(&queue->by_deadline);
}

/* ---- Lanes ---- */

static bool share_a_lane(const fv_plan_entry *a, const fv_plan_entry *b)
{
    if (a->on_stream || b->on_stream)
        return a->on_stream && b->on_stream;
    return a->workers == b->workers && a->work_item.priority == b->work_item.priority;
}

static fv_plan_lane *find_lane(const fv_plan_lanes *lanes, const fv_plan_entry *entry)
{
    fv_plan_lane *lane = LIST_FIRST(lanes);
    while (lane && !share_a_lane(TAILQ_FIRST(&lane->entries), entry))
        lane = LIST_NEXT(lane, link);
    return lane;
}

bool fv_plan_lanes_have_streams(const fv_plan_lanes *lanes)
{
    return find_lane(lanes, &(fv_plan_entry){.on_stream = true}) != NULL;
}

bool fv_plan_queue_add(fv_plan_queue *queue, fv_plan_lanes *lanes, fv_plan_entry *entry)
{
    fv_plan_lane *lane = find_lane(lanes, entry);
    const bool first = !lane;
    if (first) {
        if (!(lane = malloc(sizeof *lane)))
            return false;
        TAILQ_INIT(&lane->entries);
        LIST_INSERT_HEAD(lanes, lane, link);
    }
    entry->lane = lane;
    TAILQ_INSERT_TAIL(&lane->entries, entry, in_lane);
    if (isfinite(entry->deadline_ms))
        watch_deadline(queue, entry);
    if (first)
        fv_workers_start(entry->workers, &entry->work_item);
    return true;
}

void fv_plan_queue_leave(fv_plan_queue *queue, fv_plan_entry *entry)
{
    fv_plan_lane *lane = entry->lane;
    if (!lane)
        return; /* it was withdrawn from behind the first */
    forget_deadline(queue, entry);
    entry->lane = NULL;
    TAILQ_REMOVE(&lane->entries, entry, in_lane);
    fv_plan_entry *next = TAILQ_FIRST(&lane->entries);
    if (next) {
        fv_workers_start(next->workers, &next->work_item);
    } else {
        LIST_REMOVE(lane, link);
        free(lane);
    }
}

void fv_plan_queue_withdraw(fv_plan_queue *queue, fv_plan_entry *entry)
{
    if (!entry->lane)
        return;
    forget_deadline(queue, entry);
    if (entry == TAILQ_FIRST(&entry->lane->entries)) {
        fv_workers_withdraw(entry->workers, &entry->work_item);
        return;
    }
    TAILQ_REMOVE(&entry->lane->entries, entry, in_lane);
    entry->lane = NULL;
    fv_mailbox_post(queue->mailbox, &entry->work_item.done);
}
