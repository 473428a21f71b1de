#include "pipeline/engine/decode/readers.h"

static size_t reader_bytes(const fv_job_segment *segment)
{
    return fv_video_describe(segment->item->video)->reader_bytes;
}

size_t fv_reader_need(const fv_job_segment *segment)
{
    return segment->range && !segment->range->reserved ? FV_MAX(reader_bytes(segment), 1) : 0;
}

bool fv_reader_is_available(const fv_readers *readers, const fv_job_segment *segment)
{
    return !segment->range->busy && (!readers->busy_bytes || readers->busy_bytes + reader_bytes(segment) <=
                                                                 fv_budget_limit(readers->budget) / 2);
}

static void close_reader(fv_decode_range *range)
{
    fv_video_reader_close(range->reader);
    range->reader = NULL;
}

void fv_reader_evict(fv_readers *readers, fv_decode_range *range)
{
    if (range->busy || !range->reserved)
        return;
    LIST_REMOVE(range, parked);
    close_reader(range);
    fv_budget_release(readers->budget, range->reserved);
    range->reserved = 0;
}

static fv_decode_range *other_parked_range(fv_readers *readers, const fv_decode_range *own)
{
    fv_decode_range *range = LIST_FIRST(&readers->parked);
    return range && range == own ? LIST_NEXT(range, parked) : range;
}

/* Parked readers are closed only if that makes the room, since decoded pixels soon leave by themselves. */
static bool evicting_would_help(fv_readers *readers, const fv_decode_range *own, size_t bytes)
{
    size_t room = fv_budget_limit(readers->budget) - fv_budget_reserved(readers->budget);
    const fv_decode_range *range;
    LIST_FOREACH (range, &readers->parked, parked)
        room += range == own ? 0 : range->reserved;
    return room >= bytes;
}

bool fv_readers_reserve(fv_readers *readers, fv_job_segment *segment, size_t bytes)
{
    fv_decode_range *range = segment->range;
    const size_t extra = fv_reader_need(segment);
    while (!fv_budget_reserve(readers->budget, bytes + extra)) {
        fv_decode_range *victim = other_parked_range(readers, range);
        if (!victim || !evicting_would_help(readers, range, bytes + extra))
            return false;
        fv_reader_evict(readers, victim);
    }
    if (!range)
        return true;
    if (range->reserved)
        LIST_REMOVE(range, parked);
    range->reserved += extra;
    range->busy = true;
    readers->busy_bytes += range->reserved;
    return true;
}

void fv_reader_park(fv_readers *readers, fv_decode_range *range)
{
    range->busy = false;
    readers->busy_bytes -= range->reserved;
    LIST_INSERT_HEAD(&readers->parked, range, parked);
    if (!range->reader)
        fv_reader_evict(readers, range);
}

fovea_status fv_reader_read(fv_job_segment *segment, fv_frame *frame, fovea_error *err)
{
    const fv_job_item *item = segment->item;
    fv_decode_range *range = segment->range;
    const int at = fv_frame_number(segment, frame);
    if (!range->reader)
        FV_TRY(fv_video_reader_open(item->video, item->choice.indexes + at, range->end - at, &range->reader,
                                    err));
    fv_pixels *pixels = &frame->resize.source;
    const fovea_status status = fv_video_read(range->reader, frame->buffer->data, pixels, err);
    segment->salvaged |= fv_video_reader_salvaged(range->reader);
    if (status != FOVEA_OK || at + 1 == range->end)
        close_reader(range);
    /* Planning allowed for RGB. I420 takes half of that, and only the bytes in use need uploading. */
    if (status == FOVEA_OK && pixels->format == FV_I420)
        frame->picture.pixel_bytes = pixels->stride[0] * (size_t)pixels->height * 3 / 2;
    return status;
}
