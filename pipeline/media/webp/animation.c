#include "pipeline/media/webp/animation.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <webp/demux.h>

#include "pipeline/media/video_limits.h"
#include "pipeline/media/webp/still.h"

typedef struct animation {
    WebPData data;
    uint8_t *mended; /* of a file that is cut short, a copy that ends with its last whole frame */
    fv_picture_info canvas;
    double *times;
    int *keyframes;
    bool salvage;
} animation;

typedef struct animation_reader {
    const animation *animation;
    WebPAnimDecoder *decoder;
    const int *next;
    int decoded;
    uint8_t *canvas; /* the decoder's */
    bool broken;     /* the decoder cannot pass a damaged frame, so its canvas stands for all that follow */
} animation_reader;

/* As browsers do, take a frame that asks for next to no time to mean a tenth of a second. */
static int shown_ms(const WebPIterator *frame)
{
    return frame->duration <= 10 ? 100 : frame->duration;
}

static fovea_status read_times(animation *a, const WebPDemuxer *demuxer, const fv_video_limits *limits,
                               fv_video_info *info, fovea_error *err)
{
    WebPIterator frame;
    if (!WebPDemuxGetFrame(demuxer, 1, &frame))
        return fv_fail(err, FOVEA_BAD_MEDIA, "WebP has damaged chunks");
    info->frame_count = info->whole_frames = frame.num_frames;
    FV_TRY(fv_video_check_size(limits, info->width, info->height, err));
    info->times = a->times = calloc((size_t)info->frame_count, sizeof *a->times);
    info->keyframes = a->keyframes = calloc((size_t)info->frame_count, sizeof *a->keyframes);
    if (!a->times || !a->keyframes)
        return fv_fail_memory(err);

    int64_t ms = 0;
    do {
        a->times[frame.frame_num - 1] = (double)ms / 1000;
        ms += shown_ms(&frame);
    } while (WebPDemuxNextFrame(&frame));
    info->duration = (double)ms / 1000;
    info->fps = info->frame_count * 1000.0 / (double)ms;
    return FOVEA_OK;
}

/* libwebp plays only a file that is as long as it says. */
static fovea_status mend(animation *a, const fovea_error *cut, fovea_error *err)
{
    WebPDemuxState state;
    WebPDemuxer *demuxer = WebPDemuxPartial(&a->data, &state);
    WebPIterator frame;
    size_t end = 0;
    for (bool found = demuxer && WebPDemuxGetFrame(demuxer, 1, &frame); found && frame.complete;
         found = WebPDemuxNextFrame(&frame))
        end = (size_t)(frame.fragment.bytes - a->data.bytes) + frame.fragment.size;
    WebPDemuxDelete(demuxer);
    if (!end)
        return fv_fail(err, cut->status, "%s", cut->message);
    if (!(a->mended = malloc(end)))
        return fv_fail_memory(err);
    memcpy(a->mended, a->data.bytes, end);
    memcpy(a->mended + 4, &(uint32_t){htole32((uint32_t)end - 8)}, 4); /* the length of all that follows */
    a->data = (WebPData){a->mended, end};
    return FOVEA_OK;
}

static fovea_status open_animation(const uint8_t *file, size_t bytes, const fv_video_limits *limits,
                                   void **clip, fv_video_info *info, fovea_error *err)
{
    animation *a = *clip = calloc(1, sizeof *a);
    if (!a)
        return fv_fail_memory(err);
    a->data = (WebPData){file, bytes};
    a->salvage = limits->salvage;
    FV_TRY(fv_webp_codec.probe(file, bytes, &a->canvas, err));
    if (fv_webp_check_complete(file, bytes, &info->cut) != FOVEA_OK)
        FV_TRY(mend(a, &info->cut, err));
    const fv_pixels shape = fv_picture_pixels(&a->canvas, NULL);
    info->codec = "webp";
    info->width = fv_upright_width(&shape);
    info->height = fv_upright_height(&shape);

    WebPDemuxer *demuxer = WebPDemux(&a->data);
    const fovea_status status = read_times(a, demuxer, limits, info, err);
    WebPDemuxDelete(demuxer);

    const size_t pixels = (size_t)info->width * (size_t)info->height, frames = (size_t)info->frame_count;
    info->frame_bytes = pixels * fv_picture_channels(&a->canvas);
    info->index_bytes = frames * (sizeof *a->times + sizeof *a->keyframes) + (a->mended ? a->data.size : 0);
    info->reader_bytes = a->canvas.decoding_bytes + 2 * pixels * 4 + frames * 128; /* canvases, demuxer */
    return status;
}

static void close_animation(void *clip)
{
    animation *a = clip;
    free(a->mended);
    free(a->times);
    free(a->keyframes);
    free(a);
}

static fovea_status open_reader(const void *clip, const int *indexes, int count, void **state,
                                fovea_error *err)
{
    (void)count;
    animation_reader *r = *state = calloc(1, sizeof *r);
    if (!r)
        return fv_fail_memory(err);
    r->animation = clip;
    r->next = indexes;
    r->decoder = WebPAnimDecoderNew(&r->animation->data, NULL);
    return r->decoder ? FOVEA_OK : fv_fail_memory(err);
}

static void close_reader(void *state)
{
    animation_reader *r = state;
    WebPAnimDecoderDelete(r->decoder);
    free(r);
}

static fovea_status read_frame(void *state, uint8_t *buffer, fv_pixels *pixels, bool *salvaged,
                               fovea_error *err)
{
    animation_reader *r = state;
    for (int ms; !r->broken && r->decoded <= *r->next; r->decoded += !r->broken)
        r->broken = !WebPAnimDecoderGetNext(r->decoder, &r->canvas, &ms);
    if (r->broken && !(r->decoded && r->animation->salvage))
        return fv_fail(err, FOVEA_BAD_MEDIA, "WebP is damaged at frame %d%s", r->decoded,
                       r->decoded ? "; " FV_SALVAGE_ADVICE : "");
    *salvaged = r->broken;
    r->next++;

    const fv_picture_info *canvas = &r->animation->canvas;
    const size_t count = (size_t)canvas->width * (size_t)canvas->height;
    if (canvas->pixel_format == FV_RGBA)
        memcpy(buffer, r->canvas, 4 * count);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(buffer + 3 * i, r->canvas + 4 * i, 3);
    *pixels = fv_picture_pixels(canvas, buffer);
    return FOVEA_OK;
}

const fv_video_codec fv_webp_animation_codec = {open_animation, close_animation, open_reader, close_reader,
                                                read_frame};
