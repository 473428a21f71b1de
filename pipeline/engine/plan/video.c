#include "pipeline/engine/plan/video.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/engine/decode/session.h"

/* More would balance the workers no better, and each range may have to decode from the file's start. */
enum { RANGES_PER_THREAD = 4 };

static const double DEFAULT_LIST_FPS = 2;

/* Once the frames are chosen and their sizes known, gives each segment its geometry and its timestamp. */
static fovea_status plan_segments(const fv_item_planning *p, fovea_error *err)
{
    fv_job_item *item = p->item;
    fv_sizing sizing = p->bounds->clip;
    sizing.frames = item->choice.count;
    FV_FOR_EACH_SEGMENT (segment, item) {
        if (fv_pools_whole_videos(p))
            segment->form = (fv_output_form){.pooled = true, .dtype = FV_F32};
        FV_TRY(fv_plan_segment(p->settings, segment, sizing, err));
    }
    if (!(item->timestamps = calloc((size_t)item->segment_count, sizeof *item->timestamps)))
        return fv_fail_memory(err);
    fv_patch_timestamps(item->choice.times, item->choice.count, p->settings->model_info->temporal,
                        item->timestamps);
    return FOVEA_OK;
}

/* ---- Lists of frames ---- */

static fovea_status choose_every_frame(const fovea_item *given, fv_frame_choice *choice, fovea_error *err)
{
    if (!isfinite(given->fps) || given->fps < 0 || (given->fps > 0 && given->fps < 1e-9))
        return fv_fail(err, FOVEA_BAD_REQUEST, "fps must be positive, not %g", given->fps);
    const int count = (int)given->payload_count;
    FV_TRY(fv_frame_choice_allocate(choice, count, err));
    choice->fps = given->fps > 0 ? given->fps : DEFAULT_LIST_FPS;
    double *times = choice->times;
    for (int i = 0; i < count; i++) {
        choice->indexes[i] = i;
        times[i] = given->timestamps ? given->timestamps[i] : i / choice->fps;
        if (!(fabs(times[i]) < 1e18) || (i && times[i] < times[i - 1]))
            return fv_fail(err, FOVEA_BAD_REQUEST, "timestamp %d is %g: they must be finite and in order", i,
                           times[i]);
    }
    if (given->timestamps && times[count - 1] > times[0])
        choice->fps = (count - 1) / (times[count - 1] - times[0]);
    return FOVEA_OK;
}

static fovea_status check_same_size(const fv_frame *first, const fv_frame *frame, fovea_error *err)
{
    const fv_pixels a = fv_stored_size(first), b = fv_stored_size(frame);
    if (fv_upright_width(&a) != fv_upright_width(&b) || fv_upright_height(&a) != fv_upright_height(&b))
        return fv_fail(err, FOVEA_BAD_MEDIA, "it is %d x %d, but frame 0 is %d x %d; a video has one size",
                       fv_upright_width(&b), fv_upright_height(&b), fv_upright_width(&a),
                       fv_upright_height(&a));
    return FOVEA_OK;
}

fovea_status fv_plan_frame_list(const fv_item_planning *p, fovea_error *err)
{
    fv_job_item *item = p->item;
    const int limit = p->settings->options.max_sampled_frames;
    if (p->given->payload_count > (size_t)limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "the list has %zu frames: max_sampled_frames is %d",
                       p->given->payload_count, limit);
    const fv_source source = p->given->format ? FV_SOURCE_RAW : FV_SOURCE_FILE;
    FV_TRY(choose_every_frame(p->given, &item->choice, err));
    FV_TRY(
        fv_create_segments(p, (fv_job_segment){.is_video = true, .source = source}, item->choice.count, err));
    FV_FOR_EACH_SEGMENT (segment, item) {
        for (fv_frame *frame = segment->frames; frame < segment->frames + segment->frame_count; frame++) {
            const int number = fv_frame_number(segment, frame);
            if (fv_probe_frame(p->given, (size_t)number, source, frame, err) != FOVEA_OK ||
                check_same_size(item->segments->frames, frame, err) != FOVEA_OK)
                return fv_fail(err, err->status, "frame %d: %s", number, err->message);
        }
    }
    return plan_segments(p, err);
}

/* ---- Video files ---- */

static fovea_status open_and_sample(const fv_item_planning *p, fovea_error *err)
{
    const fovea_item *given = p->given;
    const fovea_options *o = &p->settings->options;
    const fv_video_limits limits = {o->max_video_seconds, o->max_video_frames, o->max_source_pixels,
                                    o->max_video_pixels, p->job->request.salvage};
    if (!given->payloads->data || !given->payloads->bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file is empty");
    FV_TRY(fv_video_open(given->payloads->data, given->payloads->bytes, &limits, &p->item->video, err));

    const fv_model_info *model = p->settings->model_info;
    const fv_sampling sampling = {
        .fps = given->fps || given->num_frames ? given->fps : model->clip.fps,
        .num_frames = given->num_frames,
        .min_frames = model->clip.min_frames,
        .max_frames =
            given->num_frames ? o->max_sampled_frames : FV_MIN(model->clip.max_frames, o->max_sampled_frames),
        .start = given->start,
        .end = given->end,
        .stride_multiple = model->clip.strided ? model->temporal : 0,
    };
    return fv_video_sample(p->item->video, &sampling, &p->item->choice, err);
}

/* Cuts only where the keyframe changes, so that no reader repeats another's work. */
static fovea_status cut_into_ranges(fv_job_item *item, int threads, fovea_error *err)
{
    const int most = FV_MIN(item->segment_count, RANGES_PER_THREAD * threads);
    const int shortest = FV_DIV_UP(item->segment_count, most);
    if (!(item->ranges = calloc((size_t)most, sizeof *item->ranges)))
        return fv_fail_memory(err);
    const int *keyframes = fv_video_describe(item->video)->keyframes, *indexes = item->choice.indexes;
    int length = 0;
    FV_FOR_EACH_SEGMENT (segment, item) {
        const int first = fv_frame_number(segment, segment->frames);
        if (!first || (length >= shortest && keyframes[indexes[first]] != keyframes[indexes[first - 1]])) {
            item->range_count++;
            length = 0;
        }
        segment->range = &item->ranges[item->range_count - 1];
        segment->range->end = first + segment->frame_count;
        length++;
    }
    return FOVEA_OK;
}

fovea_status fv_plan_video_file(const fv_item_planning *p, fovea_error *err)
{
    FV_TRY(open_and_sample(p, err));
    const fv_video_info *video = fv_video_describe(p->item->video);
    p->item->result->salvaged = p->item->choice.salvaged;
    fv_job_segment pattern = {.is_video = true, .source = FV_SOURCE_VIDEO};
    for (size_t i = 0; i < FV_COUNT(pattern.frames); i++)
        pattern.frames[i].picture = (fv_picture_info){
            .width = video->width, .height = video->height, .pixel_bytes = video->frame_bytes};
    FV_TRY(fv_create_segments(p, pattern, p->item->choice.count, err));
    FV_TRY(cut_into_ranges(p->item, p->settings->options.decode_threads, err));
    FV_TRY(plan_segments(p, err));
    p->item->for_device = fv_session_suits(p->settings->device, p->item);
    return FOVEA_OK;
}
