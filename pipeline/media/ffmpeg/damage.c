#include "pipeline/media/ffmpeg/damage.h"

#include <libavutil/imgutils.h>
#include <string.h>

/* When damage ends a slice early, the HEVC decoder says nothing, and the rest of the picture keeps whatever
 * its buffer held. So each buffer gets a mark in its last corner, which only a whole picture paints over.
 * It is as long as the smallest block is wide, and unlike any picture's samples. */
static const uint8_t MARK[8] = {0x00, 0xFF, 0x13, 0xEC, 0xF7, 0x08, 0x5A, 0xA5};

/* The frame still has its coded size here, and `opaque` keeps the place through cropping. */
static int get_marked_buffer(AVCodecContext *decoder, AVFrame *frame, int flags)
{
    const int result = avcodec_default_get_buffer2(decoder, frame, flags);
    const int row_bytes = av_image_get_linesize(frame->format, frame->width, 0);
    if (result >= 0 && row_bytes >= (int)sizeof MARK) {
        uint8_t *last_row = frame->data[0] + (ptrdiff_t)(frame->height - 1) * frame->linesize[0];
        frame->opaque = memcpy(last_row + row_bytes - sizeof MARK, MARK, sizeof MARK);
    }
    return result;
}

/* The H.264 decoder flags damaged frames itself, and with AV_EF_EXPLODE it would fail on harmless flaws in
 * metadata. The other decoders hide damage unless they are told to fail. */
void fv_expose_damage(AVCodecContext *decoder)
{
    if (decoder->codec_id == AV_CODEC_ID_HEVC)
        decoder->get_buffer2 = get_marked_buffer;
    if (decoder->codec_id != AV_CODEC_ID_H264)
        decoder->err_recognition = AV_EF_EXPLODE;
}

bool fv_is_damaged(const AVFrame *frame)
{
    const bool keeps_mark = frame->opaque && memcmp(frame->opaque, MARK, sizeof MARK) == 0;
    return frame->decode_error_flags || frame->flags & AV_FRAME_FLAG_CORRUPT || keeps_mark;
}
