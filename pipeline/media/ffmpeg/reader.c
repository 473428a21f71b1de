/* Decodes chosen frames of a clip, and as few others as it can. Each packet goes in with its index as its
 * timestamp, so every frame that comes out names itself.
 *
 * A run is the packets that the decoder is given in a row, from a keyframe on. Damage is noted by packet, and
 * matters only to the frames that may depend on that packet. */
#include <libavutil/adler32.h>
#include <libavutil/imgutils.h>
#include <stdlib.h>

#include "base/module.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/ffmpeg/clip.h"
#include "pipeline/media/ffmpeg/damage.h"
#include "pipeline/media/ffmpeg/feed.h"

enum {
    NO_FRAME = -1,
    JUNK_BYTES = 64,
    MAX_ERRORS = 64, /* in a row, after which a decoder is taken to be stuck */
};

/* Where a run starts. Decoding cannot start at every packet that is marked as a keyframe, because of gradual
 * refresh, parameter sets that are sent only once, or a careless muxer. So a reader that fails reaches
 * further back, and keeps to that. */
typedef enum reach { FROM_KEYFRAME, FROM_KEYFRAME_BEFORE, FROM_START } reach;

typedef struct clip_reader {
    const fv_clip *clip;
    const int *next, *end; /* the frames still to return */
    const int *unsent;     /* the first of them whose packet the decoder has not had */
    AVCodecContext *decoder;
    AVPacket *packet;
    fv_converter converter;
    reach reach;
    bool concealing; /* damage has been found, and is being salvaged */
    bool junk;       /* is to follow the last packet */

    AVFrame *frame, *ahead; /* the latest up to the one that is wanted, and the one after it */
    int held, coming;       /* their indexes, or NO_FRAME */
    int returned;           /* the frame that the caller had last, or NO_FRAME */
    bool misled;            /* that frame has turned out to depend on a damaged one */

    int cursor;    /* the next packet */
    int keyframe;  /* the frame at which this run began */
    int origin;    /* its latest keyframe that proved to need nothing before it */
    int received;  /* frames out of this run */
    int error;     /* its latest, or 0 */
    bool *damaged; /* per packet, in this run */
} clip_reader;

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static bool is_wanted(const clip_reader *r, int frame)
{
    return bsearch(&frame, r->next, (size_t)(r->end - r->next), sizeof frame, compare_ints);
}

static int keyframe_for(const clip_reader *r, int frame)
{
    const int own = r->clip->keyframes[frame];
    return r->reach == FROM_KEYFRAME ? own : r->reach == FROM_START || !own ? 0 : r->clip->keyframes[own - 1];
}

static void start_run(clip_reader *r)
{
    avcodec_flush_buffers(r->decoder);
    if (r->error)
        memset(r->damaged, 0, (size_t)r->clip->packet_count * sizeof *r->damaged);
    r->keyframe = r->origin = keyframe_for(r, *r->next);
    r->cursor = fv_first_packet(r->clip, r->keyframe);
    r->unsent = r->next;
    r->held = r->coming = NO_FRAME;
    r->received = r->error = 0;
}

/* ---- Damage ---- */

static void note_damage(clip_reader *r, int packet, int error)
{
    const fv_clip *clip = r->clip;
    packet -= clip->packets[packet].second_field;
    r->damaged[packet] = true;
    r->error = error;
    /* A B-frame comes out before the frame that it depends on, whose damage shows only then. */
    r->misled |= r->returned != NO_FRAME && clip->packets[packet].frame > r->returned &&
                 packet < clip->packet_of[r->returned];
}

/* Among the packets from a keyframe's up to `end`. Frames that are shown before the keyframe serve none after
 * it, but where the container reports a loss, any frame may have gone with it. */
static bool has_damage(const clip_reader *r, int keyframe, int end)
{
    for (int i = fv_first_packet(r->clip, keyframe); r->error && i < end; i++) {
        const fv_packet *packet = &r->clip->packets[i];
        if (packet->damaged ||
            (r->damaged[i] && (packet->frame >= keyframe || packet->frame == FV_NOT_SHOWN)))
            return true;
    }
    return false;
}

/* Decoders conceal damage, and references that a false keyframe lacks, without returning an error. */
static void inspect(clip_reader *r, int packet)
{
    const int frame = r->clip->packets[packet].frame;
    const bool intra = r->ahead->pict_type == AV_PICTURE_TYPE_I;
    if (fv_is_damaged(r->ahead))
        note_damage(r, packet, AVERROR_INVALIDDATA);
    if (frame < r->keyframe) /* it is hidden, or depends on packets before the run */
        return;
    if (r->keyframe && !r->received && !intra)
        note_damage(r, fv_first_packet(r->clip, r->keyframe), AVERROR_INVALIDDATA);
    r->coming = r->clip->unordered ? r->received : frame;
    r->received++;
}

/* ---- Decoding ---- */

/* Whether the next packet leads to no wanted frame, because there are no more or a keyframe lies between. */
static bool run_is_over(clip_reader *r)
{
    const fv_clip *clip = r->clip;
    while (r->unsent < r->end && clip->packet_of[*r->unsent] < r->cursor)
        r->unsent++;
    if (r->cursor == clip->packet_count)
        return true;
    if (clip->packets[r->cursor].second_field)
        return false;
    if (r->concealing && !r->received) /* any frame is better than none */
        return r->cursor - fv_first_packet(clip, r->keyframe) > clip->max_run;
    if (clip->unordered)
        return false;
    return r->unsent == r->end || fv_first_packet(clip, keyframe_for(r, *r->unsent)) > r->cursor;
}

/* Fails only for lack of memory. */
static int send_packet(clip_reader *r)
{
    const int index = r->cursor++;
    const fv_packet *from = &r->clip->packets[index];
    int result = fv_packet_load(from, r->packet);
    const bool junk = r->junk && r->cursor == r->clip->packet_count;
    if (result < 0 || (junk && (result = av_grow_packet(r->packet, JUNK_BYTES)) < 0))
        return result;
    if (junk)
        memset(r->packet->data + from->bytes, 0x5A, JUNK_BYTES);
    r->packet->pts = index - from->second_field;
    if (!from->second_field) {
        const bool skip = r->clip->skippable && r->reach == FROM_KEYFRAME && !is_wanted(r, from->frame);
        r->decoder->skip_frame = skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    }
    result = avcodec_send_packet(r->decoder, r->packet);
    if (result < 0 || from->damaged)
        note_damage(r, index, result < 0 ? result : AVERROR_INVALIDDATA);
    return result == AVERROR(ENOMEM) ? result : 0;
}

/* Leaves the run's next frame in r->ahead. Returns 0, AVERROR(ENOMEM), or AVERROR_EOF once the run is
 * drained. */
static int receive_frame(clip_reader *r)
{
    r->coming = NO_FRAME;
    for (int errors = 0; r->coming == NO_FRAME && errors < MAX_ERRORS;) {
        int result = avcodec_receive_frame(r->decoder, r->ahead);
        if (result == AVERROR(EAGAIN) && !run_is_over(r)) {
            errors = 0;
            result = send_packet(r);
        } else if (result == AVERROR(EAGAIN)) {
            result = avcodec_send_packet(r->decoder, NULL);
        } else if (result >= 0 && r->ahead->pts >= 0 && r->ahead->pts < r->cursor) {
            inspect(r, (int)r->ahead->pts);
        }
        if (result == AVERROR_EOF || result == AVERROR(ENOMEM))
            return result;
        if (result < 0) {
            note_damage(r, FV_MAX(r->cursor - 1, 0), result);
            errors++;
        }
    }
    return r->coming == NO_FRAME ? AVERROR_EOF : 0;
}

static void advance(clip_reader *r)
{
    av_frame_unref(r->frame);
    av_frame_move_ref(r->frame, r->ahead);
    r->held = r->coming;
    r->coming = NO_FRAME;
    if (r->frame->pict_type == AV_PICTURE_TYPE_I && r->held < r->clip->frame_count &&
        r->clip->keyframes[r->held] == r->held)
        r->origin = r->held;
}

/* Whether the decoder holds no frame that will be wanted, so that the rest of the run can be drained. */
static bool ends_run(clip_reader *r)
{
    return !r->clip->unordered && run_is_over(r) && r->unsent == r->next + 1;
}

/* Leaves in r->frame the wanted frame, or else the last one before it, or else the first one after it. Fails
 * only for lack of memory. */
static int decode_next(clip_reader *r)
{
    int result = 0;
    while (r->held < *r->next && result >= 0) {
        if (r->coming == NO_FRAME)
            result = receive_frame(r);
        if (result == AVERROR_EOF && keyframe_for(r, *r->next) > r->keyframe) {
            start_run(r);
            result = 0;
        } else if (result >= 0 && r->coming > *r->next && r->held != NO_FRAME) {
            break;
        } else if (result >= 0) {
            advance(r);
        }
    }
    /* The frames that are left may be ones that it depends on. */
    while (result >= 0 && r->held == *r->next && ends_run(r))
        result = receive_frame(r);
    return result == AVERROR(ENOMEM) ? result : 0;
}

/* ---- Reading ---- */

static bool is_sound(const clip_reader *r)
{
    const int end = r->clip->unordered ? r->cursor : r->clip->packet_of[*r->next] + 1;
    return r->held == *r->next && !r->misled && !has_damage(r, r->origin, end);
}

static uint32_t luma_checksum(const AVFrame *frame)
{
    uint32_t sum = 1;
    const int bytes = av_image_get_linesize(frame->format, frame->width, 0);
    for (int y = 0; y < frame->height; y++)
        sum = av_adler32_update(sum, frame->data[0] + (ptrdiff_t)y * frame->linesize[0], (size_t)bytes);
    return sum;
}

/* Recordings mostly stop in the middle of a picture, and the HEVC decoder then reads on past its end without
 * a word. So the last packet is decoded again with junk after it, which changes only a picture that is cut.
 */
static int check_last_packet(clip_reader *r)
{
    const int last = r->clip->packet_count - 1;
    if (!r->clip->unsealed || r->clip->packet_of[*r->next] != last || r->returned == *r->next || !is_sound(r))
        return 0;
    const uint32_t plain = luma_checksum(r->frame);
    r->junk = true;
    start_run(r);
    const int result = decode_next(r);
    r->junk = false;
    if (result >= 0 && luma_checksum(r->frame) != plain)
        note_damage(r, last, AVERROR_INVALIDDATA);
    return result;
}

static bool is_affordable(const clip_reader *r, int keyframe)
{
    return r->clip->packet_of[*r->next] - fv_first_packet(r->clip, keyframe) <= r->clip->max_run;
}

static bool restart(clip_reader *r, reach further)
{
    const reach before = r->reach;
    r->reach = further;
    if (!is_affordable(r, keyframe_for(r, *r->next))) {
        r->reach = before;
        return false;
    }
    start_run(r);
    return true;
}

/* Starts further back if that could help. It cannot once a whole group before the frame's own has decoded. */
static bool reach_back(clip_reader *r)
{
    const fv_clip *clip = r->clip;
    if (r->misled || r->reach == FROM_START)
        return false;
    if (r->reach == FROM_KEYFRAME)
        return (r->keyframe || clip->skippable) && restart(r, FROM_KEYFRAME_BEFORE);
    const int own = fv_first_packet(clip, clip->keyframes[*r->next]);
    return r->keyframe && (!r->received || has_damage(r, r->keyframe, own)) && restart(r, FROM_START);
}

/* By now the run takes in the group before, from whose last frame a damaged keyframe is best patched. */
static void start_concealing(clip_reader *r)
{
    r->concealing = true;
    r->decoder->err_recognition = 0;
    start_run(r);
}

/* Decodes the next frame, as often as there is a better way left to try. Fails only for lack of memory. */
static int settle_frame(clip_reader *r)
{
    int result;
    while (!r->concealing) {
        if ((result = decode_next(r)) < 0 || (result = check_last_packet(r)) < 0 || is_sound(r))
            return result;
        if (reach_back(r))
            continue;
        if (!r->clip->salvage)
            return 0;
        start_concealing(r);
    }
    result = decode_next(r);
    const bool nothing_before = r->held == NO_FRAME || r->held > *r->next;
    return result >= 0 && nothing_before && r->keyframe && restart(r, FROM_START) ? decode_next(r) : result;
}

static fovea_status explain(const clip_reader *r, fovea_error *err)
{
    const AVCodecParameters *p = r->clip->parameters;
    const int frame = r->misled ? r->returned : *r->next;
    const char *reason = !r->error ? "the frame is missing"
                         : r->error == AVERROR_INVALIDDATA
                             ? "invalid data"
                             : "invalid data, or frames far larger than the first";
    return fv_fail(err, FOVEA_BAD_MEDIA,
                   "the %dx%d %s stream is damaged at or before frame %d (%.3f s): %s; %s", p->width,
                   p->height, avcodec_get_name(p->codec_id), frame, r->clip->times[frame], reason,
                   r->concealing ? "no frame decodes" : FV_SALVAGE_ADVICE);
}

static fovea_status read_frame(void *state, uint8_t *buffer, fv_pixels *pixels, bool *salvaged,
                               fovea_error *err)
{
    clip_reader *r = state;
    if (!is_affordable(r, r->clip->keyframes[*r->next]))
        return fv_fail(err, FOVEA_TOO_LARGE, "frame %d follows too many hidden frames for max_video_pixels",
                       *r->next);
    if (settle_frame(r) < 0)
        return fv_fail_memory(err);
    if (r->concealing ? r->held == NO_FRAME : !is_sound(r))
        return explain(r, err);
    r->returned = *r->next++;
    *salvaged = r->concealing;
    return fv_convert_frame(&r->converter, fv_shape_of(r->clip), r->frame, buffer, pixels, err);
}

static void configure(AVCodecContext *decoder, const fv_clip *clip)
{
    decoder->thread_count = 1;
    decoder->max_pixels = clip->max_pixels;
    fv_expose_damage(decoder);
    /* The H.264 decoder drops frames if it is left to guess their reordering depth. */
    if (decoder->codec_id == AV_CODEC_ID_H264)
        decoder->strict_std_compliance = FF_COMPLIANCE_STRICT;
}

static fovea_status open_reader(const void *clip, const int *indexes, int count, void **state,
                                fovea_error *err)
{
    clip_reader *r = *state = calloc(1, sizeof *r);
    if (!r)
        return fv_fail_memory(err);
    *r = (clip_reader){.clip = clip, .next = indexes, .end = indexes + count, .returned = NO_FRAME};
    r->decoder = avcodec_alloc_context3(r->clip->decoder);
    r->packet = av_packet_alloc();
    r->frame = av_frame_alloc();
    r->ahead = av_frame_alloc();
    r->damaged = calloc((size_t)r->clip->packet_count, sizeof *r->damaged);
    if (!r->decoder || !r->packet || !r->frame || !r->ahead || !r->damaged ||
        avcodec_parameters_to_context(r->decoder, r->clip->parameters) < 0)
        return fv_fail_memory(err);
    configure(r->decoder, r->clip);
    const int result = avcodec_open2(r->decoder, r->clip->decoder, NULL);
    if (result < 0)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the %s decoder refuses the stream's parameters: %s",
                       r->clip->decoder->name, av_err2str(result));
    start_run(r);
    return FOVEA_OK;
}

static void close_reader(void *state)
{
    clip_reader *r = state;
    fv_converter_release(&r->converter);
    free(r->damaged);
    av_frame_free(&r->ahead);
    av_frame_free(&r->frame);
    av_packet_free(&r->packet);
    avcodec_free_context(&r->decoder);
    free(r);
}

static const fv_video_codec codec = {fv_clip_open, fv_clip_close, open_reader, close_reader, read_frame};
static const fv_media_module module = {.video = &codec, .feed = &fv_clip_feed};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
