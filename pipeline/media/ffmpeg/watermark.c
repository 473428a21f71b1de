#include "pipeline/media/ffmpeg/watermark.h"

#include <libavutil/imgutils.h>
#include <string.h>

/* As long as the smallest block is wide, and unlike any picture's samples. */
static const uint8_t MARK[8] = {0x00, 0xFF, 0x13, 0xEC, 0xF7, 0x08, 0x5A, 0xA5};

/* The frame still has its coded size here, and `opaque` keeps the place through cropping. */
int fv_get_marked_buffer(AVCodecContext *decoder, AVFrame *frame, int flags)
{
    const int result = avcodec_default_get_buffer2(decoder, frame, flags);
    const int row_bytes = av_image_get_linesize(frame->format, frame->width, 0);
    if (result >= 0 && row_bytes >= (int)sizeof MARK) {
        uint8_t *last_row = frame->data[0] + (ptrdiff_t)(frame->height - 1) * frame->linesize[0];
        frame->opaque = memcpy(last_row + row_bytes - sizeof MARK, MARK, sizeof MARK);
    }
    return result;
}

bool fv_keeps_mark(const AVFrame *frame)
{
    return frame->opaque && memcmp(frame->opaque, MARK, sizeof MARK) == 0;
}
