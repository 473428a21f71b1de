#include "pipeline/media/video.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/media/container.h"
#include "pipeline/media/modules.h"
#include "pipeline/media/signature.h"
#include "pipeline/media/unsupported.h"

struct fv_video {
    const fv_video_codec *codec;
    const fv_feed_ops *feed;
    void *clip;
    fv_video_info info;
    fv_video_limits limits;
};

struct fv_video_reader {
    const fv_video_codec *codec;
    void *state;
    bool salvaged;
    int left;
    int indexes[];
};

/* What transformers assumes of a video that has no rate. */
static const double FALLBACK_FPS = 24;

static const double TIME_SLACK = 1e-7; /* in seconds, for rounding */

bool fv_is_video(const uint8_t *file, size_t bytes)
{
    return fv_recognise_container(file, bytes) != FV_CONTAINER_NONE;
}

static fovea_status find_module(const uint8_t *file, size_t bytes, const fv_media_module **module,
                                fovea_error *err)
{
    const fv_container container = fv_recognise_container(file, bytes);
    if (container != FV_CONTAINER_NONE && container != FV_CONTAINER_UNSUPPORTED)
        return fv_media_module_get(FV_MODULE_FFMPEG, "video", module, err);
    fv_picture_format format;
    if (container == FV_CONTAINER_UNSUPPORTED || !fv_recognise_picture(file, bytes, &format)) {
        FV_TRY(fv_refuse_unsupported(file, bytes, err));
        return fv_fail(
            err, FOVEA_BAD_MEDIA,
            "these %zu bytes are not an MP4, MOV, MKV, WebM, AVI, FLV, ASF, MPEG-TS, MPEG-PS, H.264, "
            "HEVC, GIF or WebP video",
            bytes);
    }
    if (format == FV_PICTURE_GIF)
        return fv_media_module_get(FV_MODULE_FFMPEG, "GIF as video", module, err);
    if (format == FV_PICTURE_WEBP)
        return fv_media_module_get(FV_MODULE_WEBP, "WebP", module, err);
    return fv_fail(err, FOVEA_BAD_MEDIA,
                   "the file is a picture; of those, only GIF and WebP can be read as video");
}

static fv_video_limits with_defaults(const fv_video_limits *given)
{
    const fv_video_limits l = given ? *given : (fv_video_limits){0};
    return (fv_video_limits){
        .seconds = l.seconds > 0 ? l.seconds : FV_DEFAULT_VIDEO_SECONDS,
        .frames = l.frames > 0 ? FV_MIN(l.frames, 1 << 30) : FV_DEFAULT_VIDEO_FRAMES,
        .frame_pixels =
            l.frame_pixels > 0 ? FV_MIN(l.frame_pixels, FV_MAX_FRAME_PIXELS) : FV_MAX_FRAME_PIXELS,
        .total_pixels = l.total_pixels > 0 ? l.total_pixels : FV_DEFAULT_VIDEO_PIXELS,
        .salvage = l.salvage,
    };
}

/* Whether frames follow at the header's rate for most of the time, with gaps between. Such a video is sampled
 * as a steady one, so that a stretch away from the gaps gives the frames that it would have without them. */
static bool has_gaps(const fv_video_info *info)
{
    const int steps = info->frame_count - 1;
    int regular = 0, gaps = 0;
    for (int i = 0; i < steps; i++) {
        const double periods = (info->times[i + 1] - info->times[i]) * info->fps;
        regular += fabs(periods - 1) < 0.25;
        gaps += periods > 1.75;
    }
    return gaps && regular + gaps == steps && regular >= 0.75 * info->times[steps] * info->fps;
}

/* Keeps the header's frame rate if the frames' times agree with it. That rate is exact where the times are
 * rounded, and transformers samples by it. */
static void settle_rate(fv_video_info *info)
{
    const int steps = info->frame_count - 1;
    const double span = info->times[steps];
    if ((info->has_gaps = info->has_gaps && has_gaps(info))) {
        info->duration = (rint(span * info->fps) + 1) / info->fps;
        return;
    }
    for (int i = 1; i < steps; i++)
        info->variable_rate |= fabs(info->times[i] * steps - i * span) > span / 2;

    if (info->variable_rate) {
        info->duration = fmax(info->duration, span);
        info->fps = info->frame_count / info->duration;
        return;
    }
    if (span > 0 && !(info->fps > 0 && fabs(info->fps * span - steps) < 1.5))
        info->fps = steps / span;
    else if (!(info->fps > 0))
        info->fps = info->duration > 0 ? info->frame_count / info->duration : FALLBACK_FPS;
    info->duration = info->frame_count / info->fps;
}

fovea_status fv_video_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, fv_video **video,
                           fovea_error *err)
{
    *video = NULL;
    const fv_media_module *module;
    FV_TRY(find_module(file, bytes, &module, err));
    fv_video *v = calloc(1, sizeof *v);
    if (!v)
        return fv_fail_memory(err);
    v->codec = module->video;
    v->feed = module->feed;
    v->limits = with_defaults(limits);
    const fovea_status status = v->codec->open(file, bytes, &v->limits, &v->clip, &v->info, err);
    if (status != FOVEA_OK) {
        fv_video_close(v);
        return status;
    }
    settle_rate(&v->info);
    *video = v;
    return FOVEA_OK;
}

void fv_video_close(fv_video *video)
{
    if (video && video->clip)
        video->codec->close(video->clip);
    free(video);
}

const fv_video_info *fv_video_describe(const fv_video *video)
{
    return &video->info;
}

/* The time up to which a cut video has every frame. */
static double whole_seconds(const fv_video_info *info)
{
    const double last = info->times[info->whole_frames - 1];
    return info->variable_rate ? last : (rint(last * info->fps) + 1) / info->fps;
}

static fovea_status check_stretch(const fv_video *video, int first, int last, fovea_error *err)
{
    static const char advice[] = "ask for less with start and end";
    const fv_video_info *info = &video->info;
    const fv_video_limits *limits = &video->limits;
    const double seconds = info->times[last] - info->times[first];
    const int frames = last - first + 1, decoded = last - info->keyframes[first] + 1;
    if (frames > limits->frames)
        return fv_fail(
            err, FOVEA_TOO_LARGE,
            "the video has %d frames to choose from, over the limit of %d frames (max_video_frames): %s",
            frames, limits->frames, advice);
    if (seconds > limits->seconds + TIME_SLACK)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "the frames to choose from span %g s; the limit is %g s (max_video_seconds): %s",
                       seconds, limits->seconds, advice);
    if ((int64_t)info->width * info->height > limits->total_pixels / decoded)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "decoding from the keyframe on may take %d frames of %dx%d; the limit is %" PRId64
                       " pixels in all (max_video_pixels): %s",
                       decoded, info->width, info->height, limits->total_pixels, advice);
    return FOVEA_OK;
}

fovea_status fv_video_sample(const fv_video *video, const fv_sampling *sampling, fv_frame_choice *choice,
                             fovea_error *err)
{
    *choice = (fv_frame_choice){0};
    const fovea_error *cut = &video->info.cut;
    const double whole = cut->status == FOVEA_OK ? INFINITY : whole_seconds(&video->info);
    const bool cut_short = (sampling->end == 0 ? INFINITY : sampling->end) > whole + TIME_SLACK;
    if (cut_short && !(cut->status == FOVEA_BAD_MEDIA && video->limits.salvage))
        return fv_fail(err, cut->status, "%s; set end to at most %.3f%s", cut->message,
                       floor((whole + TIME_SLACK) * 1000) / 1000,
                       cut->status == FOVEA_BAD_MEDIA ? ", or " FV_SALVAGE_ADVICE : "");

    FV_TRY(fv_sample_frames(&video->info, sampling, choice, err));
    choice->salvaged = cut_short;
    const fovea_status status = check_stretch(video, choice->first, choice->last, err);
    if (status != FOVEA_OK)
        fv_frame_choice_free(choice);
    return status;
}

bool fv_video_describe_coding(const fv_video *video, fv_coded_video *coded)
{
    return video->feed && video->feed->describe(video->clip, coded);
}

fv_video_feed *fv_video_feed_open(const fv_video *video, const int *indexes, int count)
{
    return video->feed->open(video->clip, indexes, count);
}

fovea_status fv_video_reader_open(const fv_video *video, const int *indexes, int count,
                                  fv_video_reader **reader, fovea_error *err)
{
    *reader = NULL;
    assert(count > 0);
    for (int i = 0; i < count; i++)
        if (indexes[i] < (i ? indexes[i - 1] : 0) || indexes[i] >= video->info.frame_count)
            return fv_fail(err, FOVEA_BAD_REQUEST, "frame index %d is out of order, or not within 0 to %d",
                           indexes[i], video->info.frame_count - 1);

    fv_video_reader *r = calloc(1, sizeof *r + (size_t)count * sizeof *indexes);
    if (!r)
        return fv_fail_memory(err);
    r->codec = video->codec;
    r->left = count;
    memcpy(r->indexes, indexes, (size_t)count * sizeof *indexes);
    const fovea_status status = r->codec->open_reader(video->clip, r->indexes, count, &r->state, err);
    if (status == FOVEA_OK)
        *reader = r;
    else
        fv_video_reader_close(r);
    return status;
}

void fv_video_reader_close(fv_video_reader *reader)
{
    if (reader && reader->state)
        reader->codec->close_reader(reader->state);
    free(reader);
}

fovea_status fv_video_read(fv_video_reader *reader, uint8_t *buffer, fv_pixels *pixels, fovea_error *err)
{
    assert(reader->left > 0);
    reader->left--;
    return reader->codec->read(reader->state, buffer, pixels, &reader->salvaged, err);
}

bool fv_video_reader_salvaged(const fv_video_reader *reader)
{
    return reader->salvaged;
}
