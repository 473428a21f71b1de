/* Getting FFmpeg's decoders to admit that a frame is damaged. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_DAMAGE_H
#define FV_PIPELINE_MEDIA_FFMPEG_DAMAGE_H

#include <libavcodec/avcodec.h>
#include <stdbool.h>

/* Call it before the decoder is opened. Damage then either fails a call, or shows in fv_is_damaged. */
void fv_expose_damage(AVCodecContext *decoder);
bool fv_is_damaged(const AVFrame *frame);

#endif
