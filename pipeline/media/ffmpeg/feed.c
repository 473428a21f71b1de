/* Chooses the packets that a device must decode for some of a clip's frames. Like a reader, it jumps to
 * keyframes and leaves out pictures that are neither wanted nor referred to. */
#include "pipeline/media/ffmpeg/feed.h"

#include <assert.h>
#include <libavcodec/bsf.h>
#include <stdlib.h>

#include "pipeline/media/ffmpeg/nal_units.h"
#include "pipeline/media/ffmpeg/preview.h"

enum {
    LONGEST_DETOUR = 64, /* packets that are decoded in place of a jump to a doubtful keyframe */
    HOLE_BYTES = 32,     /* this many zeros in a row are taken for damage */
};

/* Tells an HEVC decoder that the next keyframe has nothing before it. */
static const uint8_t END_OF_SEQUENCE[] = {0, 0, 1, 36 << 1, 1};

typedef struct clip_feed {
    fv_video_feed base;
    const fv_clip *clip;
    const int *next, *end; /* the frames still to take */
    fv_coded_video video;
    fv_nal_syntax syntax;
    AVBSFContext *filter; /* its output has the container's parameter sets, with start codes */
    fv_previewer *previewer;
    fv_pixels pixels; /* as the first keyframe has them */
    AVPacket *loaded;
    uint8_t *copy;
    unsigned copy_capacity;
    int cursor;      /* the next packet */
    int landed_on;   /* the packet that the last jump led to, or -1 before the first */
    bool lacks_past; /* no other keyframe has followed that one */
} clip_feed;

static bool describe(const void *state, fv_coded_video *video)
{
    const fv_clip *clip = state;
    const AVCodecParameters *p = clip->parameters;
    *video = (fv_coded_video){.width = p->width, .height = p->height};
    switch (p->codec_id) {
    case AV_CODEC_ID_H264: video->coding = FV_H264; break;
    case AV_CODEC_ID_HEVC: video->coding = FV_HEVC; break;
    case AV_CODEC_ID_VP9: video->coding = FV_VP9; break;
    case AV_CODEC_ID_AV1: video->coding = FV_AV1; break;
    default: return false;
    }
    const bool may_pass =
        p->format == AV_PIX_FMT_NONE || p->format == AV_PIX_FMT_YUV420P || p->format == AV_PIX_FMT_YUVJ420P;
    return may_pass && clip->seekable && p->width % 2 == 0 && p->height % 2 == 0;
}

static bool has_nal_units(const clip_feed *f)
{
    return f->video.coding == FV_H264 || f->video.coding == FV_HEVC;
}

/* MP4 and Matroska keep the parameter sets in a record of version 1, and put a length before each unit. */
static bool read_parameter_sets(clip_feed *f)
{
    const AVCodecParameters *p = f->clip->parameters;
    const bool hevc = f->video.coding == FV_HEVC;
    const int at = hevc ? 21 : 4;
    const bool has_record = p->extradata_size > at && p->extradata[0] == 1;
    f->syntax = (fv_nal_syntax){hevc, has_record ? (p->extradata[at] & 3) + 1 : 0};
    const AVBitStreamFilter *filter = av_bsf_get_by_name(hevc ? "hevc_mp4toannexb" : "h264_mp4toannexb");
    return filter && av_bsf_alloc(filter, &f->filter) >= 0 &&
           avcodec_parameters_copy(f->filter->par_in, p) >= 0 && av_bsf_init(f->filter) >= 0;
}

static void close_feed(fv_video_feed *feed)
{
    clip_feed *f = (clip_feed *)feed;
    fv_previewer_close(f->previewer);
    av_bsf_free(&f->filter);
    av_packet_free(&f->loaded);
    av_free(f->copy);
    free(f);
}

static fv_video_feed *open_feed(const void *clip, const int *indexes, int count)
{
    clip_feed *f = malloc(sizeof *f);
    if (!f)
        return NULL;
    *f = (clip_feed){
        .base.ops = &fv_clip_feed, .clip = clip, .next = indexes, .end = indexes + count, .landed_on = -1};
    if (describe(clip, &f->video) && (!has_nal_units(f) || read_parameter_sets(f)) &&
        (f->loaded = av_packet_alloc()) && (f->previewer = fv_previewer_open(clip)))
        return &f->base;
    close_feed(&f->base);
    return NULL;
}

/* VP9 and AV1 have no rule against zeros, but their arithmetic coders seldom write many. */
static unsigned copy_whole(const AVPacket *packet, uint8_t **out)
{
    static const uint8_t hole[HOLE_BYTES];
    *out = mempcpy(*out, packet->data, (size_t)packet->size);
    if (memmem(packet->data, (size_t)packet->size, hole, sizeof hole))
        return FV_NAL_UNUSUAL;
    return FV_NAL_NEEDED | (packet->flags & AV_PKT_FLAG_KEY ? FV_NAL_START : 0);
}

/* Copies a packet as the device takes it, and returns what nal_units.h found in it. */
static unsigned copy_packet(clip_feed *f, int index, bool jumping, fv_coded_frame *coded)
{
    const fv_packet *packet = &f->clip->packets[index];
    const bool first = f->landed_on < 0;
    const size_t sets = first && f->filter ? (size_t)f->filter->par_out->extradata_size : 0;
    const size_t room = sets + sizeof END_OF_SEQUENCE + fv_nal_copy_bytes((size_t)packet->bytes);
    av_fast_malloc(&f->copy, &f->copy_capacity, room);
    uint8_t *out = f->copy;
    const bool field = index + 1 < f->clip->packet_count && packet[1].second_field;
    const bool doubtful = packet->damaged || (f->clip->unsealed && index + 1 == f->clip->packet_count);
    if (!out || field || doubtful || fv_packet_load(packet, f->loaded) < 0)
        return FV_NAL_UNUSUAL;
    if (sets)
        out = mempcpy(out, f->filter->par_out->extradata, sets);
    if (jumping && !first && f->syntax.hevc)
        out = mempcpy(out, END_OF_SEQUENCE, sizeof END_OF_SEQUENCE);
    const unsigned found = has_nal_units(f)
                               ? fv_copy_nal_units(f->syntax, f->loaded->data, (size_t)packet->bytes, &out)
                               : copy_whole(f->loaded, &out);
    *coded = (fv_coded_frame){f->copy, (size_t)(out - f->copy), FV_MAX(packet->frame, FV_NOT_SHOWN)};
    return found;
}

/* Whether the frames from this packet on look as those before it did. */
static bool keeps_format(clip_feed *f, const fv_packet *packet)
{
    fv_pixels pixels;
    if (!fv_preview(f->previewer, packet, &pixels))
        return false;
    if (!f->pixels.width)
        f->pixels = pixels;
    return memcmp(&pixels.yuv, &f->pixels.yuv, sizeof pixels.yuv) == 0;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static bool is_left_out(const clip_feed *f, const fv_packet *packet, unsigned found)
{
    if (found & FV_NAL_LOOKS_BACK && f->lacks_past)
        return true;
    return f->clip->skippable && !(found & FV_NAL_NEEDED) &&
           !bsearch(&packet->frame, f->next, (size_t)(f->end - f->next), sizeof(int), compare_ints);
}

/* Moves the cursor to the next frame's keyframe, if that lies ahead, and copies the packet under it. A
 * keyframe of H.264 that is not an IDR picture may lack references, which only the host's decoder would
 * notice. */
static unsigned copy_next_packet(clip_feed *f, fv_coded_frame *coded)
{
    const int start = fv_first_packet(f->clip, f->clip->keyframes[*f->next]);
    if (f->clip->packet_of[*f->next] - start > f->clip->max_run)
        return FV_NAL_UNUSUAL;
    const bool begun = f->landed_on >= 0;
    if (begun && start <= f->cursor)
        return copy_packet(f, f->cursor, false, coded);
    const unsigned found = copy_packet(f, start, true, coded);
    if (!(found & FV_NAL_START))
        return begun && start - f->cursor <= LONGEST_DETOUR ? copy_packet(f, f->cursor, false, coded)
                                                            : FV_NAL_UNUSUAL;
    f->cursor = f->landed_on = start;
    return found;
}

static fv_feed_action step_feed(fv_video_feed *feed, fv_feed_step *step)
{
    clip_feed *f = (clip_feed *)feed;
    assert(f->next < f->end);
    while (f->cursor <= f->clip->packet_of[*f->next]) {
        const unsigned found = copy_next_packet(f, &step->coded);
        const fv_packet *packet = &f->clip->packets[f->cursor];
        if (found & FV_NAL_UNUSUAL || (found & (FV_NAL_START | FV_NAL_SEQUENCE) && !keeps_format(f, packet)))
            return FV_FEED_DECLINED;
        if (found & FV_NAL_START)
            f->lacks_past = f->cursor == f->landed_on;
        f->cursor++;
        if (!is_left_out(f, packet, found))
            return FV_FEED_DECODE;
    }
    *step = (fv_feed_step){.coded.number = *f->next++, .pixels = f->pixels};
    return FV_FEED_TAKE;
}

const fv_feed_ops fv_clip_feed = {describe, open_feed, close_feed, step_feed};
