/* What picture.c and video.c ask of each format, whether it is built in or sits in a module. */
#ifndef FV_PIPELINE_MEDIA_CODEC_H
#define FV_PIPELINE_MEDIA_CODEC_H

#include "pipeline/media/picture_info.h"
#include "pipeline/media/video_feed.h"
#include "pipeline/media/video_info.h"

/* The version of fv_media_module, and of the structures that pass through it. */
#define FV_MEDIA_MODULE_VERSION 2

typedef struct fv_picture_codec {
    /* Sets the size, which the caller checks, `pixel_format`, `decoding_bytes` and any orientation. */
    fovea_status (*probe)(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err);
    /* Writes exactly the rows that `info` describes, or fails. If it fails for damage, but some of the
     * picture decodes, it sets *partial. With info->salvage, `out` starts as zeros and must then hold all
     * that decodes; without, the decoder may stop at the damage. */
    fovea_status (*decode)(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err);
} fv_picture_codec;

extern const fv_picture_codec fv_jpeg_codec, fv_png_codec, fv_gif_codec, fv_bmp_codec;

/* The contracts are those of video.h. What an open function stores is closed even if it then fails. */
typedef struct fv_video_codec {
    /* Fills all of a zeroed `info` but `variable_rate`; `fps` is the header's, or 0, and `has_gaps` says only
     * that frames may have been lost. The limits have their defaults filled in. */
    fovea_status (*open)(const uint8_t *file, size_t bytes, const fv_video_limits *limits, void **clip,
                         fv_video_info *info, fovea_error *err);
    void (*close)(void *clip);
    /* `indexes` outlive the reader. */
    fovea_status (*open_reader)(const void *clip, const int *indexes, int count, void **reader,
                                fovea_error *err);
    void (*close_reader)(void *reader);
    fovea_status (*read)(void *reader, uint8_t *buffer, fv_pixels *pixels, bool *salvaged, fovea_error *err);
} fv_video_codec;

/* A module's table. Any member may be null. */
typedef struct fv_media_module {
    const fv_picture_codec *picture;
    const fv_video_codec *video;
    const fv_feed_ops *feed; /* of the clips that `video` opens */
} fv_media_module;

static inline size_t fv_picture_channels(const fv_picture_info *info)
{
    return info->pixel_format == FV_GRAY ? 1 : info->pixel_format == FV_RGB ? 3 : 4;
}

static inline size_t fv_picture_stride(const fv_picture_info *info)
{
    return (size_t)info->width * fv_picture_channels(info);
}

static inline fv_pixels fv_picture_pixels(const fv_picture_info *info, const uint8_t *buffer)
{
    return (fv_pixels){
        .plane = {buffer},
        .stride = {fv_picture_stride(info)},
        .format = info->pixel_format,
        .width = info->width,
        .height = info->height,
        .orientation = info->orientation,
    };
}

/* Converts a width or height from a header to an int. It saturates far beyond FV_PICTURE_MAX_SIDE, so the
 * size check still fails. */
static inline int fv_picture_side(uint32_t side)
{
    return (int)FV_MIN(side, (uint32_t)INT32_MAX);
}

/* What remains of a colour under black ink, where 255 means no ink. */
static inline uint8_t fv_under_black(unsigned colour, unsigned black)
{
    return (uint8_t)((colour * black + 127) / 255);
}

/* Turns RGBA with premultiplied colours into straight RGBA, rounding down as Pillow does. */
static inline void fv_unpremultiply(uint8_t *rgba, size_t pixels)
{
    for (; pixels--; rgba += 4)
        for (int c = 0; c < 3 && rgba[3]; c++)
            rgba[c] = (uint8_t)FV_MIN(rgba[c] * 255 / rgba[3], 255);
}

#endif
