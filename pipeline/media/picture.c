#include "pipeline/media/picture.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "pipeline/media/container.h"
#include "pipeline/media/jpeg_reduced.h"
#include "pipeline/media/modules.h"
#include "pipeline/media/signature.h"
#include "pipeline/media/unsupported.h"

enum { MAX_JPEG_HALVINGS = 3 }; /* which leaves a pixel of each block */

static const struct {
    const char *name;
    const fv_picture_codec *built_in;
    fv_media_module_id module;
} formats[] = {
    [FV_PICTURE_JPEG] = {"JPEG", .built_in = &fv_jpeg_codec},
    [FV_PICTURE_PNG] = {"PNG", .built_in = &fv_png_codec},
    [FV_PICTURE_GIF] = {"GIF", .built_in = &fv_gif_codec},
    [FV_PICTURE_BMP] = {"BMP", .built_in = &fv_bmp_codec},
    [FV_PICTURE_WEBP] = {"WebP", .module = FV_MODULE_WEBP},
    [FV_PICTURE_TIFF] = {"TIFF", .module = FV_MODULE_TIFF},
    [FV_PICTURE_HEIC] = {"HEIC", .module = FV_MODULE_HEIF},
    [FV_PICTURE_AVIF] = {"AVIF", .module = FV_MODULE_HEIF},
    [FV_PICTURE_PNM] = {"PNM", .module = FV_MODULE_PNM},
    [FV_PICTURE_JPEG_2000] = {"JPEG 2000", .module = FV_MODULE_JPEG_2000},
    [FV_PICTURE_JPEG_XL] = {"JPEG XL", .module = FV_MODULE_JPEG_XL},
};

static fovea_status find_codec(fv_picture_format format, const fv_picture_codec **codec, fovea_error *err)
{
    *codec = formats[format].built_in;
    if (*codec)
        return FOVEA_OK;
    const fv_media_module *module;
    FV_TRY(fv_media_module_get(formats[format].module, formats[format].name, &module, err));
    *codec = module->picture;
    return FOVEA_OK;
}

static fovea_status refuse_unknown(const uint8_t *file, size_t bytes, fovea_error *err)
{
    if (bytes == 0)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file is empty");
    if (fv_recognise_container(file, bytes) != FV_CONTAINER_NONE)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the file is a video, not a picture");
    FV_TRY(fv_refuse_unsupported(file, bytes, err));
    return fv_fail(err, FOVEA_BAD_MEDIA,
                   "these %zu bytes are not a JPEG, PNG, GIF, BMP, WebP, TIFF, HEIC, AVIF, PNM, JPEG 2000 or "
                   "JPEG XL picture",
                   bytes);
}

fovea_status fv_picture_check_size(const char *what, int64_t width, int64_t height, fovea_error *err)
{
    if (width < 1 || height < 1)
        return fv_fail(err, FOVEA_BAD_MEDIA, "%s has no pixels: it is %" PRId64 "x%" PRId64, what, width,
                       height);
    if (FV_MAX(width, height) > FV_PICTURE_MAX_SIDE || width * height > FV_PICTURE_MAX_PIXELS)
        return fv_fail(err, FOVEA_TOO_LARGE,
                       "%s is %" PRId64 "x%" PRId64 "; no setting admits over %d pixels, or %d on a side",
                       what, width, height, FV_PICTURE_MAX_PIXELS, FV_PICTURE_MAX_SIDE);
    return FOVEA_OK;
}

fovea_status fv_picture_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    *info = (fv_picture_info){.orientation = 1};
    if (!fv_recognise_picture(file, bytes, &info->format))
        return refuse_unknown(file, bytes, err);
    const fv_picture_codec *codec;
    FV_TRY(find_codec(info->format, &codec, err));
    FV_TRY(codec->probe(file, bytes, info, err));
    FV_TRY(fv_picture_check_size(formats[info->format].name, info->width, info->height, err));
    info->pixel_bytes = fv_picture_stride(info) * (size_t)info->height;
    return FOVEA_OK;
}

int fv_picture_most_halvings(const fv_picture_info *info)
{
    return info->format == FV_PICTURE_JPEG ? MAX_JPEG_HALVINGS : 0;
}

void fv_picture_reduce(fv_picture_info *info, size_t file_bytes, int halvings)
{
    assert(!info->halvings && halvings > 0 && halvings <= fv_picture_most_halvings(info));
    info->halvings = halvings;
    info->decoding_bytes += fv_jpeg_reduced_scan_bytes(file_bytes);
    info->width = FV_DIV_UP(info->width, 1 << halvings);
    info->height = FV_DIV_UP(info->height, 1 << halvings);
    info->pixel_bytes = fv_picture_stride(info) * (size_t)info->height;
}

fovea_status fv_picture_decode(const uint8_t *file, size_t bytes, fv_picture_info *info, uint8_t *buffer,
                               fv_pixels *pixels, fovea_error *err)
{
    const fv_picture_codec *codec;
    FV_TRY(find_codec(info->format, &codec, err));
    *pixels = fv_picture_pixels(info, buffer);
    if (info->salvage) /* the buffer may hold another request's picture */
        memset(buffer, 0, info->pixel_bytes);

    bool partial = false;
    fovea_error cause;
    const fovea_status status = codec->decode(file, bytes, info, buffer, &partial, &cause);
    const bool salvageable = status == FOVEA_BAD_MEDIA && partial;
    info->salvaged = salvageable && info->salvage;
    if (status == FOVEA_OK || info->salvaged)
        return FOVEA_OK;
    return fv_fail(err, status, "%s%s", cause.message, salvageable ? "; " FV_SALVAGE_ADVICE : "");
}
