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
    FV_NV12, /* Y, then U and V interleaved at half width and height */
    FV_I420, /* Y, then U and V at half width and height */
    FV_YUYV, /* Y0 U Y1 V */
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
} fv_pixels;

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

/* The colour at a stored position. Chroma is that of the nearest sample. */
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
    case FV_I420:
        return fv_yuv_to_rgb(&p->yuv, row[x], p->plane[1][y / 2 * p->stride[1] + x / 2],
                             p->plane[2][y / 2 * p->stride[2] + x / 2]);
    case FV_YUYV: s = row + x / 2 * 4; return fv_yuv_to_rgb(&p->yuv, row[2 * x], s[1], s[3]);
    default: return fv_make_rgb(row[x], row[x], row[x]);
    }
}

/* The colour at a position in the upright picture. */
FV_INLINE fv_rgb fv_upright_pixel(const fv_pixels *p, int x, int y)
{
    const int o = p->orientation, across = o >= 5 ? y : x, down = o >= 5 ? x : y;
    const bool mirror_x = o == 2 || o == 3 || o == 7 || o == 8,
               mirror_y = o == 3 || o == 4 || o == 6 || o == 7;
    return fv_stored_pixel(p, mirror_x ? p->width - 1 - across : across,
                           mirror_y ? p->height - 1 - down : down);
}

#endif
