#include "pipeline/media/video.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/media/container.h"
#include "pipeline/media/modules.h"
#include "pipeline/media/signature.h"

struct fv_video {
    const fv_video_codec *codec;
    const fv_feed_ops *feed;
    void *clip;
    fv_video_info info;
};

struct fv_video_reader {
    const fv_video_codec *codec;
    void *state;
    int left;
    int indexes[];
};

/* What transformers assumes of a video that has no rate. */
static const double FALLBACK_FPS = 24;

bool fv_is_video(const uint8_t *file, size_t bytes)
{
    return fv_recognise_container(file, bytes) != FV_CONTAINER_NONE;
}

static fovea_status find_module(const uint8_t *file, size_t bytes, const fv_media_module **module,
                                fovea_error *err)
{
    if (fv_is_video(file, bytes))
        return fv_media_module_get(FV_MODULE_FFMPEG, "video", module, err);
    fv_picture_format format;
    if (!fv_recognise_picture(file, bytes, &format))
        return fv_fail(err, FOVEA_BAD_MEDIA,
                       "these %zu bytes are not an MP4, MOV, MKV, WebM, AVI, GIF or WebP video", bytes);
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
    };
}

/* Keeps the header's frame rate if the frames' times agree with it. That rate is exact where the times are
 * rounded, and transformers samples by it. */
static void settle_rate(fv_video_info *info)
{
    const int steps = info->frame_count - 1;
    const double span = info->times[steps];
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
    const fv_video_limits settled = with_defaults(limits);
    const fovea_status status = v->codec->open(file, bytes, &settled, &v->clip, &v->info, err);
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
    return reader->codec->read(reader->state, buffer, pixels, err);
}
