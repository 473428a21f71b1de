#include "pipeline/engine/decode/readers.h"

static size_t reader_bytes(const fv_task *task)
{
    return fv_video_describe(task->entry->video)->reader_bytes;
}

size_t fv_reader_need(const fv_task *task)
{
    return task->run && !task->run->reserved ? FV_MAX(reader_bytes(task), 1) : 0;
}

bool fv_reader_is_available(const fv_readers *readers, const fv_task *task)
{
    return !task->run->busy &&
           (!readers->busy_bytes || readers->busy_bytes + reader_bytes(task) <= readers->budget->limit / 2);
}

static void close_reader(fv_run *run)
{
    fv_video_reader_close(run->reader);
    run->reader = NULL;
}

void fv_reader_evict(fv_readers *readers, fv_run *run)
{
    if (run->busy || !run->reserved)
        return;
    LIST_REMOVE(run, parked);
    close_reader(run);
    fv_budget_release(readers->budget, run->reserved);
    run->reserved = 0;
}

static fv_run *other_parked_run(fv_readers *readers, const fv_run *own)
{
    fv_run *run = LIST_FIRST(&readers->parked);
    return run && run == own ? LIST_NEXT(run, parked) : run;
}

/* Parked readers are closed only if that makes the room, since decoded pixels soon leave by themselves. */
static bool evicting_would_help(fv_readers *readers, const fv_run *own, size_t bytes)
{
    size_t room = readers->budget->limit - fv_budget_reserved(readers->budget);
    const fv_run *run;
    LIST_FOREACH (run, &readers->parked, parked)
        room += run == own ? 0 : run->reserved;
    return room >= bytes;
}

bool fv_readers_reserve(fv_readers *readers, fv_task *task, size_t bytes)
{
    fv_run *run = task->run;
    const size_t extra = fv_reader_need(task);
    while (!fv_budget_reserve(readers->budget, bytes + extra)) {
        fv_run *victim = other_parked_run(readers, run);
        if (!victim || !evicting_would_help(readers, run, bytes + extra))
            return false;
        fv_reader_evict(readers, victim);
    }
    if (!run)
        return true;
    if (run->reserved)
        LIST_REMOVE(run, parked);
    run->reserved += extra;
    run->busy = true;
    readers->busy_bytes += run->reserved;
    return true;
}

void fv_reader_park(fv_readers *readers, fv_run *run)
{
    run->busy = false;
    readers->busy_bytes -= run->reserved;
    LIST_INSERT_HEAD(&readers->parked, run, parked);
    if (!run->reader)
        fv_reader_evict(readers, run);
}

fovea_status fv_reader_read(fv_task *task, fv_frame *frame, fovea_error *err)
{
    const fv_entry *entry = task->entry;
    fv_run *run = task->run;
    const int at = fv_frame_number(task, frame);
    if (!run->reader)
        FV_TRY(
            fv_video_reader_open(entry->video, entry->choice.indexes + at, run->end - at, &run->reader, err));
    fv_pixels *pixels = &frame->resize.source;
    const fovea_status status = fv_video_read(run->reader, frame->buffer->data, pixels, err);
    if (status != FOVEA_OK || at + 1 == run->end)
        close_reader(run);
    if (status == FOVEA_OK && pixels->format == FV_I420) /* half of what was allowed for, and of the upload */
        frame->picture.pixel_bytes = pixels->stride[0] * (size_t)pixels->height * 3 / 2;
    return status;
}
