/* A small video or animation: its index, the choice of frames, and those frames. Its length chooses the
 * options. */
#include <math.h>
#include <stdlib.h>

#include "pipeline/media/video.h"
#include "tests/fuzz/support.h"

static void read_frames(const fv_video *video, const fv_frame_choice *choice)
{
    const fv_video_info *info = fv_video_describe(video);
    for (int i = 0; i < choice->count; i++)
        assert(choice->indexes[i] >= 0 && choice->indexes[i] < info->frame_count &&
               isfinite(choice->times[i]));

    fv_video_reader *reader;
    fovea_error err;
    if (!fuzz_succeeded(fv_video_reader_open(video, choice->indexes, choice->count, &reader, &err), &err))
        return;
    uint8_t *buffer = malloc(info->frame_bytes);
    fv_pixels pixels;
    for (int i = 0; i < choice->count && fuzz_succeeded(fv_video_read(reader, buffer, &pixels, &err), &err);
         i++) {
        assert((int64_t)pixels.width * pixels.height == (int64_t)info->width * info->height);
        fuzz_touch(pixels.plane[0], pixels.stride[0] * (size_t)pixels.height);
    }
    free(buffer);
    fv_video_reader_close(reader);
}

static void feed_frames(const fv_video *video, const fv_frame_choice *choice)
{
    fv_coded_video coded;
    fv_video_feed *feed = fv_video_describe_coding(video, &coded)
                              ? fv_video_feed_open(video, choice->indexes, choice->count)
                              : NULL;
    if (!feed)
        return;
    fv_feed_step step;
    fv_feed_action action;
    for (int i = 0; i < choice->count && (action = feed->ops->step(feed, &step)) != FV_FEED_DECLINED;) {
        if (action == FV_FEED_DECODE) {
            fuzz_touch(step.coded.data, step.coded.bytes);
        } else {
            assert(step.coded.number == choice->indexes[i]);
            assert(step.pixels.width == coded.width && step.pixels.height == coded.height);
            i++;
        }
    }
    feed->ops->close(feed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const fv_video_limits limits = {
        .frames = 1000, .frame_pixels = 1 << 18, .total_pixels = 1 << 22, .salvage = bytes % 2};
    fv_video *video;
    fovea_error err;
    if (!fuzz_succeeded(fv_video_open(data, bytes, &limits, &video, &err), &err))
        return 0;
    fv_frame_choice choice;
    const fv_sampling sampling = {.max_frames = 6, .end = bytes % 4 < 2 ? 0 : 0.5};
    if (fuzz_succeeded(fv_video_sample(video, &sampling, &choice, &err), &err)) {
        read_frames(video, &choice);
        feed_frames(video, &choice);
        fv_frame_choice_free(&choice);
    }
    fv_video_close(video);
    return 0;
}
