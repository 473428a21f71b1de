#ifndef FV_PIPELINE_MEDIA_YUV_H
#define FV_PIPELINE_MEDIA_YUV_H

#include <math.h>

#include "kernels/pixels.h"

typedef enum fv_yuv_standard { FV_BT601, FV_BT709, FV_BT2020 } fv_yuv_standard;

static const char *const fv_yuv_standard_names[] = {
    [FV_BT601] = "bt601", [FV_BT709] = "bt709", [FV_BT2020] = "bt2020"};

static inline fv_yuv_matrix fv_make_yuv_matrix(fv_yuv_standard standard, bool full_range)
{
    /* The shares of red and blue in luma. */
    static const double shares[][2] = {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}};
    const double red = shares[standard][0], blue = shares[standard][1], green = 1 - red - blue;
    const double luma = 65536 * (full_range ? 1 : 255.0 / 219),
                 chroma = 65536 * (full_range ? 1 : 255.0 / 224);
    const double red_v = 2 * (1 - red) * chroma, blue_u = 2 * (1 - blue) * chroma;
    return (fv_yuv_matrix){
        .black = full_range ? 0 : 16,
        .luma = (int32_t)lround(luma),
        .red_v = (int32_t)lround(red_v),
        .green_u = (int32_t)lround(blue_u * blue / green),
        .green_v = (int32_t)lround(red_v * red / green),
        .blue_u = (int32_t)lround(blue_u),
    };
}

#endif
