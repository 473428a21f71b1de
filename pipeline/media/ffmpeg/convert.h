/* From a decoder's frame to fv_pixels in the caller's buffer. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CONVERT_H
#define FV_PIPELINE_MEDIA_FFMPEG_CONVERT_H

#include "pipeline/media/ffmpeg/clip.h"

/* Starts zeroed. */
typedef struct fv_converter {
    struct SwsContext *scaler;
    struct fv_conversion {
        int format, width, height, matrix, full_range;
    } source;        /* what the scaler was made for */
    AVFrame *padded; /* libswscale's vector code writes past a row's end */
} fv_converter;

/* Whether the frame's samples are handed on as they are. Sets the size and orientation, and if so the matrix.
 */
bool fv_passes_as_i420(const fv_clip *clip, const AVFrame *frame, fv_pixels *pixels);

fovea_status fv_convert_frame(fv_converter *converter, const fv_clip *clip, const AVFrame *frame,
                              uint8_t *buffer, fv_pixels *pixels, fovea_error *err);
void fv_converter_release(fv_converter *converter);

#endif
