/* 8-bit pictures as decoders and cameras store them, and the one definition of their RGB values. */
#ifndef FV_KERNELS_PIXELS_H
#define FV_KERNELS_PIXELS_H

#include "base/common.h"

typedef enum fv_pixel_format {
    FV_RGB,
    FV_BGR,
    FV_RGBA, /* straight alpha, seen over white */
    FV_BGRA,
    FV_GRAY,
    /* The rest are YUV. */
    FV_NV12, /* Y, then U and V interleaved at half width and height */
    FV_NV21, /* the same, with V before U */
    FV_I420, /* Y, then U and V at half width and height */
    FV_YUYV, /* Y0 U Y1 V */
    FV_UYVY, /* U Y0 V Y1 */
    FV_JFIF, /* Y, then Cb and Cr with one stride, as a JPEG holds them */
} fv_pixel_format;

/* YUV to RGB in 16.16 fixed point. The green terms are subtracted. */
typedef struct fv_yuv_matrix {
    int32_t black, luma, red_v, green_u, green_v, blue_u;
} fv_yuv_matrix;

typedef struct fv_pixels {
    const uint8_t *plane[3];
    size_t stride[3]; /* bytes */
    fv_pixel_format format;
    int width, height; /* as stored */
    int orientation;   /* EXIF's 1 to 8: how the stored picture is turned upright. 0 means 1. */
    fv_yuv_matrix yuv;
    bool half_width, half_height; /* of FV_JFIF's chroma */
} fv_pixels;

typedef struct fv_rectangle {
    int x, y, width, height;
} fv_rectangle;

typedef struct fv_rgb {
    int r, g, b;
} fv_rgb;

FV_INLINE int fv_upright_width(const fv_pixels *p)
{
    return p->orientation >= 5 ? p->height : p->width;
}

FV_INLINE int fv_upright_height(const fv_pixels *p)
{
    return p->orientation >= 5 ? p->width : p->height;
}

FV_INLINE int fv_clamp_u8(int value)
{
    return FV_CLAMP(value, 0, 255);
}

FV_INLINE int fv_over_white(int colour, int alpha)
{
    return (colour * alpha + 255 * (255 - alpha) + 127) / 255;
}

FV_INLINE fv_rgb fv_make_rgb(int r, int g, int b)
{
    const fv_rgb rgb = {r, g, b};
    return rgb;
}

FV_INLINE fv_rgb fv_yuv_to_rgb(const fv_yuv_matrix *m, int y, int u, int v)
{
    const int luma = (y - m->black) * m->luma + (1 << 15);
    u -= 128;
    v -= 128;
    return fv_make_rgb(fv_clamp_u8((luma + m->red_v * v) >> 16),
                       fv_clamp_u8((luma - m->green_u * u - m->green_v * v) >> 16),
                       fv_clamp_u8((luma + m->blue_u * u) >> 16));
}

/* Of the chroma samples along a halved axis, the second nearest to a pixel. */
FV_INLINE int fv_farther_sample(int pixel, int pixels)
{
    const int farther = pixel / 2 + (pixel % 2 ? 1 : -1);
    return FV_CLAMP(farther, 0, (pixels - 1) / 2);
}

/* What is added to 16 times a pixel's chroma, to round it. Neighbours differ, so that their errors cancel. */
FV_INLINE int fv_jfif_bias(const fv_pixels *p, int x, int y)
{
    return p->half_width && p->half_height ? 8 - (x & 1) : 4 + 4 * ((p->half_width ? x : y) & 1);
}

FV_INLINE fv_rgb fv_jfif_to_rgb(int y, int cb, int cr)
{
    const fv_yuv_matrix matrix = {0, 65536, 91881, 22554, 46802, 116130};
    return fv_yuv_to_rgb(&matrix, y, cb, cr);
}

/* Along each halved axis, the nearest sample weighs 3/4 and the next 1/4. libjpeg does not interpolate
 * in a picture that is two samples wide. */
FV_INLINE fv_rgb fv_jfif_pixel(const fv_pixels *p, int x, int y)
{
    const bool narrow = p->half_width && p->width <= 4;
    const int near_x = x >> p->half_width, near_y = y >> p->half_height;
    const int far_x = p->half_width && !narrow ? fv_farther_sample(x, p->width) : near_x;
    const int far_y = p->half_height && !narrow ? fv_farther_sample(y, p->height) : near_y;
    const int bias = fv_jfif_bias(p, x, y);
    int chroma[2];
    FV_UNROLL
    for (int c = 0; c < 2; c++) {
        const uint8_t *near = p->plane[1 + c] + near_y * p->stride[1];
        const uint8_t *far = p->plane[1 + c] + far_y * p->stride[1];
        chroma[c] = (9 * near[near_x] + 3 * (near[far_x] + far[near_x]) + far[far_x] + bias) >> 4;
    }
    return fv_jfif_to_rgb(p->plane[0][y * p->stride[0] + x], chroma[0], chroma[1]);
}

/* The colour at a stored position. Except in FV_JFIF, chroma is that of the nearest sample. */
FV_INLINE fv_rgb fv_stored_pixel(const fv_pixels *p, size_t x, size_t y)
{
    const uint8_t *row = p->plane[0] + y * p->stride[0], *s;
    switch (p->format) {
    case FV_RGB: s = row + 3 * x; return fv_make_rgb(s[0], s[1], s[2]);
    case FV_BGR: s = row + 3 * x; return fv_make_rgb(s[2], s[1], s[0]);
    case FV_RGBA:
        s = row + 4 * x;
        return fv_make_rgb(fv_over_white(s[0], s[3]), fv_over_white(s[1], s[3]), fv_over_white(s[2], s[3]));
    case FV_BGRA:
        s = row + 4 * x;
        return fv_make_rgb(fv_over_white(s[2], s[3]), fv_over_white(s[1], s[3]), fv_over_white(s[0], s[3]));
    case FV_NV12:
        s = p->plane[1] + y / 2 * p->stride[1] + x / 2 * 2;
        return fv_yuv_to_rgb(&p->yuv, row[x], s[0], s[1]);
    case FV_NV21:
        s = p->plane[1] + y / 2 * p->stride[1] + x / 2 * 2;
        return fv_yuv_to_rgb(&p->yuv, row[x], s[1], s[0]);
    case FV_I420:
        return fv_yuv_to_rgb(&p->yuv, row[x], p->plane[1][y / 2 * p->stride[1] + x / 2],
                             p->plane[2][y / 2 * p->stride[2] + x / 2]);
    case FV_YUYV: s = row + x / 2 * 4; return fv_yuv_to_rgb(&p->yuv, row[2 * x], s[1], s[3]);
    case FV_UYVY: s = row + x / 2 * 4; return fv_yuv_to_rgb(&p->yuv, row[2 * x + 1], s[0], s[2]);
    case FV_JFIF: return fv_jfif_pixel(p, (int)x, (int)y);
    default: return fv_make_rgb(row[x], row[x], row[x]);
    }
}

/* Where a rectangle of the upright picture is stored. */
FV_INLINE fv_rectangle fv_stored_rectangle(const fv_pixels *p, fv_rectangle upright)
{
    const int o = p->orientation;
    const fv_rectangle transposed = {upright.y, upright.x, upright.height, upright.width};
    fv_rectangle stored = o >= 5 ? transposed : upright;
    if (o == 2 || o == 3 || o == 7 || o == 8)
        stored.x = p->width - stored.x - stored.width;
    if (o == 3 || o == 4 || o == 6 || o == 7)
        stored.y = p->height - stored.y - stored.height;
    return stored;
}

/* The colour at a position in the upright picture. */
FV_INLINE fv_rgb fv_upright_pixel(const fv_pixels *p, int x, int y)
{
    const fv_rectangle upright = {x, y, 1, 1}, stored = fv_stored_rectangle(p, upright);
    return fv_stored_pixel(p, stored.x, stored.y);
}

#endif
