/* When damage ends a slice early, the HEVC decoder says nothing, and the rest of the picture keeps whatever
 * its buffer held. So each buffer gets a mark in its last corner, which only a whole picture paints over. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_WATERMARK_H
#define FV_PIPELINE_MEDIA_FFMPEG_WATERMARK_H

#include <libavcodec/avcodec.h>
#include <stdbool.h>

/* A decoder's get_buffer2. */
int fv_get_marked_buffer(AVCodecContext *decoder, AVFrame *frame, int flags);
/* False for a frame that never had a mark. */
bool fv_keeps_mark(const AVFrame *frame);

#endif
