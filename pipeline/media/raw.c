#include "pipeline/media/raw.h"

#include <inttypes.h>
#include <string.h>

#include "pipeline/media/picture.h"
#include "pipeline/media/yuv.h"

enum { MAX_STRIDE = 1 << 30 };

static const char *const formats[] = {
    [FV_RGB] = "rgb",   [FV_BGR] = "bgr",   [FV_RGBA] = "rgba", [FV_BGRA] = "bgra", [FV_GRAY] = "gray",
    [FV_NV12] = "nv12", [FV_NV21] = "nv21", [FV_I420] = "i420", [FV_YUYV] = "yuyv", [FV_UYVY] = "uyvy",
};
static const char *const ranges[] = {"limited", "full"};

/* Returns the name's index: 0 for a null name, and -1 for an unknown one. */
static int find(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!name || strcmp(name, names[i]) == 0)
            return (int)i;
    return -1;
}

static fovea_status read_colour(const fv_raw_layout *layout, fv_pixels *pixels, fovea_error *err)
{
    const int format = layout->format ? find(layout->format, formats, FV_COUNT(formats)) : -1;
    const int matrix = find(layout->matrix, fv_yuv_standard_names, FV_COUNT(fv_yuv_standard_names));
    const int range = find(layout->range, ranges, FV_COUNT(ranges));
    if (format < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "format \"%.40s\" is not rgb, bgr, rgba, bgra, gray, nv12, nv21, i420, yuyv or uyvy",
                       layout->format ? layout->format : "");
    if (matrix < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "matrix \"%.40s\" is not bt601, bt709 or bt2020",
                       layout->matrix);
    if (range < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "range \"%.40s\" is not limited or full", layout->range);

    pixels->format = (fv_pixel_format)format;
    if (format >= FV_NV12)
        pixels->yuv = fv_make_yuv_matrix((fv_yuv_standard)matrix, range == 1);
    else if (layout->matrix || layout->range)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "matrix and range apply to nv12, nv21, i420, yuyv and uyvy, not to %s",
                       formats[format]);
    return FOVEA_OK;
}

static int64_t row_bytes(fv_pixel_format format, int64_t width)
{
    switch (format) {
    case FV_RGB:
    case FV_BGR: return 3 * width;
    case FV_RGBA:
    case FV_BGRA: return 4 * width;
    case FV_YUYV:
    case FV_UYVY: return 4 * FV_DIV_UP(width, 2);
    default: return width;
    }
}

fovea_status fv_raw_describe(const fv_raw_layout *layout, const uint8_t *data, size_t bytes,
                             fv_pixels *pixels, fovea_error *err)
{
    fv_pixels p = {.plane = {data}, .orientation = 1};
    FV_TRY(read_colour(layout, &p, err));
    if (layout->width < 1 || layout->height < 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "width and height must be positive, not %" PRId64 "x%" PRId64,
                       layout->width, layout->height);
    FV_TRY(fv_picture_check_size("raw frame", layout->width, layout->height, err));
    p.width = (int)layout->width;
    p.height = (int)layout->height;

    const int64_t row = row_bytes(p.format, p.width), stride = layout->stride ? layout->stride : row;
    if (stride < row || stride > MAX_STRIDE)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "stride %" PRId64 " must be from %" PRId64 ", a row of %d %s pixels, to %d", stride,
                       row, p.width, layout->format, MAX_STRIDE);
    p.stride[0] = (size_t)stride;
    if (p.format == FV_NV12 || p.format == FV_NV21)
        p.stride[1] = FV_MAX(p.stride[0], FV_ROUND_UP((size_t)p.width, 2));
    else if (p.format == FV_I420)
        p.stride[1] = p.stride[2] = FV_DIV_UP(p.stride[0], 2);

    const size_t first = p.stride[0] * (size_t)p.height, chroma_rows = FV_DIV_UP((size_t)p.height, 2);
    const size_t expected = first + (p.stride[1] + p.stride[2]) * chroma_rows;
    if (bytes != expected)
        return fv_fail(err, FOVEA_BAD_MEDIA, "a %dx%d %s frame with stride %zu has %zu bytes, not %zu",
                       p.width, p.height, layout->format, p.stride[0], expected, bytes);
    if (p.stride[1])
        p.plane[1] = data + first;
    if (p.stride[2])
        p.plane[2] = data + first + p.stride[1] * chroma_rows;
    *pixels = p;
    return FOVEA_OK;
}
