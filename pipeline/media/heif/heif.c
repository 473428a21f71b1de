/* The primary image of a HEIC or AVIF file. libheif crops, turns and mirrors it as the container says; EXIF
 * only repeats that, and is ignored. */
#include <libheif/heif.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"
#include "pipeline/media/bytes.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/heif/coded.h"
#include "pipeline/media/heif/references.h"

typedef struct document {
    struct heif_context *context;
    struct heif_image_handle *primary;
    struct heif_image *image;
    uint8_t *pruned; /* a copy of the file, if libheif needed one with fewer references */
    const char *name;
} document;

static void start_library(void)
{
#if LIBHEIF_HAVE_VERSION(1, 13, 0)
    heif_init(NULL); /* finds the decoder plugins */
#endif
}

static fovea_status check(const document *d, struct heif_error error, fovea_error *err)
{
    switch (error.code) {
    case heif_error_Ok: return FOVEA_OK;
    case heif_error_Memory_allocation_error:
        return fv_fail(err, FOVEA_TOO_LARGE, "%s is too large for libheif: %s", d->name, error.message);
    case heif_error_Unsupported_filetype:
    case heif_error_Unsupported_feature:
        return fv_fail(err, FOVEA_UNSUPPORTED, "libheif %s cannot decode this %s: %s", heif_get_version(),
                       d->name, error.message);
    default: return fv_fail(err, FOVEA_BAD_MEDIA, "%s is damaged: %s", d->name, error.message);
    }
}

/* libheif notices a truncated file only when it decodes, and its error does not name the cause. */
static fovea_status check_complete(const document *d, const uint8_t *file, size_t bytes, fovea_error *err)
{
    for (size_t at = 0, length; bytes - at >= 8 && (length = fv_be32(file + at)) >= 8; at += length) {
        if (length <= bytes - at)
            continue;
        if (FV_HAS(file, bytes, at + 4, "mdat") || FV_HAS(file, bytes, at + 4, "meta"))
            return fv_fail(err, FOVEA_BAD_MEDIA, "%s ends after %zu bytes of %zu", d->name, bytes,
                           at + length);
        break; /* phones append data of their own */
    }
    return FOVEA_OK;
}

static fovea_status read_container(document *d, const uint8_t *file, size_t bytes, fovea_error *err)
{
    heif_context_free(d->context);
    if (!(d->context = heif_context_alloc()))
        return fv_fail_memory(err);
    FV_TRY(check(d, heif_context_read_from_memory_without_copy(d->context, file, bytes, NULL), err));
    return check(d, heif_context_get_primary_image_handle(d->context, &d->primary), err);
}

static fovea_status open_document(document *d, const uint8_t *file, size_t bytes, fv_picture_format format,
                                  fovea_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    *d = (document){.name = format == FV_PICTURE_AVIF ? "AVIF" : "HEIC"};
    FV_TRY(check_complete(d, file, bytes, err));
    fovea_error refusal;
    if (read_container(d, file, bytes, &refusal) == FOVEA_OK)
        return FOVEA_OK;
    if (!(d->pruned = malloc(bytes)))
        return fv_fail_memory(err);
    memcpy(d->pruned, file, bytes);
    if (!fv_heif_prune_references(d->pruned, bytes))
        return fv_fail(err, refusal.status, "%s", refusal.message);
    return read_container(d, d->pruned, bytes, err);
}

static void close_document(document *d)
{
    if (d->image)
        heif_image_release(d->image);
    if (d->primary)
        heif_image_handle_release(d->primary);
    heif_context_free(d->context);
    free(d->pruned);
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    document d;
    const fovea_status status = open_document(&d, file, bytes, info->format, err);
    if (status == FOVEA_OK) {
        info->width = heif_image_handle_get_width(d.primary);
        info->height = heif_image_handle_get_height(d.primary);
        info->pixel_format = heif_image_handle_has_alpha_channel(d.primary) ? FV_RGBA : FV_RGB;
        /* Up to four whole copies: the codec's, libheif's, and two steps of converting and turning. */
        const size_t sample = heif_image_handle_get_luma_bits_per_pixel(d.primary) > 8 ? 2 : 1;
        const uint64_t declared = (uint64_t)info->width * (uint64_t)info->height;
        const uint64_t coded = fv_heif_coded_pixels(file, bytes);
        const uint64_t pixels = FV_MIN(FV_MAX(declared, coded), UINT64_C(1) << 40);
        info->decoding_bytes = (16 << 20) + 3 * bytes + 4 * sample * fv_picture_channels(info) * pixels;
    }
    close_document(&d);
    return status;
}

static fovea_status decode_primary(document *d, const fv_picture_info *info, uint8_t *out, fovea_error *err)
{
    const bool alpha = info->pixel_format == FV_RGBA;
    const enum heif_chroma layout = alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    FV_TRY(check(d, heif_decode_image(d->primary, &d->image, heif_colorspace_RGB, layout, NULL), err));

    int from_stride;
    const uint8_t *from = heif_image_get_plane_readonly(d->image, heif_channel_interleaved, &from_stride);
    const int width = heif_image_get_width(d->image, heif_channel_interleaved);
    const int height = heif_image_get_height(d->image, heif_channel_interleaved);
    if (!from || width != info->width || height != info->height)
        return fv_fail(err, FOVEA_BAD_MEDIA, "%s declares %dx%d pixels but holds %dx%d", d->name, info->width,
                       info->height, width, height);
    const size_t stride = fv_picture_stride(info);
    for (size_t y = 0; y < (size_t)height; y++)
        memcpy(out + y * stride, from + y * (size_t)from_stride, stride);
    if (alpha && heif_image_handle_is_premultiplied_alpha(d->primary))
        fv_unpremultiply(out, info->pixel_bytes / 4);
    return FOVEA_OK;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    *partial = false; /* libheif gives all of a picture or none */
    document d;
    fovea_status status = open_document(&d, file, bytes, info->format, err);
    if (status == FOVEA_OK)
        status = decode_primary(&d, info, out, err);
    close_document(&d);
    return status;
}

static const fv_picture_codec codec = {probe, decode};
static const fv_media_module module = {.picture = &codec};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
