#include "pipeline/media/sampling.h"

#include <math.h>
#include <stdlib.h>

/* A tolerance in seconds. It is larger than any rounding error in a time, and shorter than any frame. */
static const double SLACK = 1e-6;

/* At a constant rate transformers ignores the container's rounded times. */
static double time_of(const fv_video_info *video, int index)
{
    if (index == video->frame_count)
        return video->duration;
    if (video->has_gaps)
        return rint(video->times[index] * video->fps) / video->fps;
    return video->variable_rate ? video->times[index] : index / video->fps;
}

static int frames_before(const fv_video_info *video, double time)
{
    int low = 0, high = video->frame_count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (time_of(video, middle) < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static fovea_status settle(fv_sampling *s, fovea_error *err)
{
    if (!isfinite(s->fps) || s->fps < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "fps must be positive, not %g", s->fps);
    if (s->num_frames < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "num_frames must be positive, not %d", s->num_frames);
    if (s->fps > 0 && s->num_frames)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give fps (%g) or num_frames (%d), not both", s->fps,
                       s->num_frames);
    s->fps = s->fps > 0 ? s->fps : 2;
    s->min_frames = s->min_frames > 0 ? s->min_frames : 4;
    s->max_frames = s->max_frames > 0 ? s->max_frames : 768;
    s->end = s->end == 0 ? INFINITY : s->end;
    if (!(s->start >= 0 && s->start < s->end))
        return fv_fail(err, FOVEA_BAD_REQUEST, "start (%g) must be at least 0 and below end (%g)", s->start,
                       s->end);
    if (s->num_frames > s->max_frames)
        return fv_fail(err, FOVEA_TOO_LARGE, "num_frames is %d; the most is %d", s->num_frames,
                       s->max_frames);
    return FOVEA_OK;
}

static double seconds_of(const fv_video_info *video, int first, int total)
{
    const double seconds = time_of(video, first + total) - time_of(video, first);
    return video->variable_rate && seconds > 0 ? seconds : total / video->fps;
}

static int count_frames(const fv_sampling *s, double seconds, int total)
{
    const int at_rate = (int)fmin(fmax(seconds * s->fps, s->min_frames), FV_MIN(s->max_frames, total));
    const int multiple = s->stride_multiple;
    if (!multiple)
        return s->num_frames ? s->num_frames : at_rate;
    const int groups = s->num_frames ? (int)rint((double)s->num_frames / multiple) : at_rate / multiple;
    return FV_MAX(FV_MIN(groups, s->max_frames / multiple) * multiple, 1);
}

/* Element i of numpy.linspace(0, span, count), to the bit: ties must round as they do in transformers. */
static double spaced(double span, int i, int count)
{
    return i == 0 ? 0 : i == count - 1 ? span : i * (span / (count - 1));
}

static int pick(const fv_video_info *video, int first, int last, int i, int count)
{
    if (!video->variable_rate)
        return first + (int)rint(spaced(last - first, i, count));
    const double moment = video->times[first] + spaced(video->times[last] - video->times[first], i, count);
    return frames_before(video, moment + SLACK) - 1;
}

static int pick_strided(const fv_video_info *video, int first, int total, int i, int count)
{
    if (!video->variable_rate) /* torch.arange rounds to fp32 */
        return first + FV_MIN((int)(float)(i * ((double)total / count)), total - 1);
    const double moment = video->times[first] + i * seconds_of(video, first, total) / count;
    return FV_MIN(frames_before(video, moment + SLACK), first + total) - 1;
}

fovea_status fv_frame_choice_allocate(fv_frame_choice *choice, int count, fovea_error *err)
{
    *choice = (fv_frame_choice){.count = count,
                                .indexes = calloc((size_t)count, sizeof *choice->indexes),
                                .times = calloc((size_t)count, sizeof *choice->times)};
    if (choice->indexes && choice->times)
        return FOVEA_OK;
    fv_frame_choice_free(choice);
    return fv_fail_memory(err);
}

fovea_status fv_sample_frames(const fv_video_info *video, const fv_sampling *sampling,
                              fv_frame_choice *choice, fovea_error *err)
{
    *choice = (fv_frame_choice){0};
    fv_sampling s = *sampling;
    FV_TRY(settle(&s, err));
    const int first = frames_before(video, s.start - SLACK);
    const int total = frames_before(video, s.end - SLACK) - first;
    if (total < 1)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "no frame lies between start (%g) and end (%g): the video lasts %g s", s.start, s.end,
                       video->duration);

    const double seconds = seconds_of(video, first, total);
    const int count = count_frames(&s, seconds, total);
    FV_TRY(fv_frame_choice_allocate(choice, count, err));
    choice->fps = count / seconds;
    choice->first = first;
    choice->last = first + total - 1;
    for (int i = 0; i < count; i++) {
        choice->indexes[i] = s.stride_multiple ? pick_strided(video, first, total, i, count)
                                               : pick(video, first, first + total - 1, i, count);
        choice->times[i] = time_of(video, choice->indexes[i]);
    }
    return FOVEA_OK;
}

void fv_frame_choice_free(fv_frame_choice *choice)
{
    free(choice->indexes);
    free(choice->times);
    *choice = (fv_frame_choice){0};
}

void fv_patch_timestamps(const double *times, int count, int temporal, double *timestamps)
{
    for (int i = 0; i < count; i += temporal)
        *timestamps++ = (times[i] + times[FV_MIN(i + temporal, count) - 1]) / 2;
}
