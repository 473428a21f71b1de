/* From a decoder's frame to fv_pixels in the caller's buffer. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CONVERT_H
#define FV_PIPELINE_MEDIA_FFMPEG_CONVERT_H

#include <libavutil/frame.h>

#include "base/error.h"
#include "pipeline/media/yuv.h"

/* What a frame is to become. One of another size is scaled. */
typedef struct fv_frame_shape {
    int width, height, orientation; /* as in fv_pixels */
    bool alpha;
} fv_frame_shape;

/* Starts zeroed, and serves one shape. */
typedef struct fv_converter {
    struct SwsContext *scaler;
    struct fv_conversion {
        int format, width, height, matrix, full_range;
    } source;        /* what the scaler was made for */
    AVFrame *padded; /* libswscale's vector code writes past a row's end */
} fv_converter;

bool fv_is_full_range(const AVFrame *frame);
/* False if the frame's matrix is none of those standards'. */
bool fv_find_yuv_standard(const AVFrame *frame, fv_yuv_standard *standard);

/* Whether the frame's samples are handed on as they are. Sets the size and orientation, and if so the matrix.
 */
bool fv_passes_as_i420(fv_frame_shape shape, const AVFrame *frame, fv_pixels *pixels);

fovea_status fv_convert_frame(fv_converter *converter, fv_frame_shape shape, const AVFrame *frame,
                              uint8_t *buffer, fv_pixels *pixels, fovea_error *err);
void fv_converter_release(fv_converter *converter);

#endif
