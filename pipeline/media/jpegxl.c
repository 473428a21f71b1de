/* The first frame of a JPEG XL file, through libjxl. */
#include <jxl/decode.h>

#include "base/module.h"
#include "pipeline/media/codec.h"

/* libjxl works in floats: a plane for each channel of the frame that it decodes, and more for transforms and
 * coefficients. A frame of several layers also keeps up to four earlier ones to blend with. */
enum { BYTES_PER_SAMPLE = 12, BYTES_PER_LAYERED_SAMPLE = 28, FIXED_BYTES = 16 << 20, MAX_LAYERS = 256 };

typedef struct jxl_decoding {
    JxlDecoder *decoder;
    JxlBasicInfo basic;
    size_t bytes;
    bool cut; /* libjxl has asked for more; after any other failure it may not be used again */
    const fv_picture_info *info;
    uint8_t *out;
} jxl_decoding;

static fovea_status start(jxl_decoding *d, const uint8_t *file, int events, fovea_error *err)
{
    if (!(d->decoder = JxlDecoderCreate(NULL)))
        return fv_fail_memory(err);
    JxlDecoderSubscribeEvents(d->decoder, JXL_DEC_BASIC_INFO | events);
    JxlDecoderSetKeepOrientation(d->decoder, JXL_TRUE);
    JxlDecoderSetInput(d->decoder, file, d->bytes);
    return FOVEA_OK;
}

/* Decodes up to the next event, which must be `event`. libjxl gives no reasons. */
static fovea_status advance(jxl_decoding *d, JxlDecoderStatus event, const char *part, fovea_error *err)
{
    const JxlDecoderStatus status = JxlDecoderProcessInput(d->decoder);
    d->cut = status == JXL_DEC_NEED_MORE_INPUT;
    if (d->cut)
        return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG XL ends after %zu bytes, in its %s", d->bytes, part);
    return status == event ? FOVEA_OK : fv_fail(err, FOVEA_BAD_MEDIA, "JPEG XL is damaged in its %s", part);
}

static fovea_status read_basic_info(jxl_decoding *d, fovea_error *err)
{
    FV_TRY(advance(d, JXL_DEC_BASIC_INFO, "headers", err));
    JxlDecoderGetBasicInfo(d->decoder, &d->basic);
    for (uint32_t i = 0; i < d->basic.num_extra_channels; i++) {
        JxlExtraChannelInfo channel;
        if (JxlDecoderGetExtraChannelInfo(d->decoder, i, &channel) == JXL_DEC_SUCCESS &&
            channel.type == JXL_CHANNEL_BLACK)
            return fv_fail(err, FOVEA_UNSUPPORTED, "JPEG XL in CMYK is not supported");
    }
    return FOVEA_OK;
}

/* ---- Probing ---- */

/* The layers of the first frame may be larger than the picture. Their headers are read, and their pixels
 * skipped. Damage is left for decoding to find. */
static fovea_status count_memory(const jxl_decoding *d, fv_picture_info *info, fovea_error *err)
{
    double pixels = (double)d->basic.xsize * d->basic.ysize;
    int layers = 0;
    JxlFrameHeader layer = {0};
    while (!layer.is_last && !layer.duration && JxlDecoderProcessInput(d->decoder) == JXL_DEC_FRAME &&
           JxlDecoderGetFrameHeader(d->decoder, &layer) == JXL_DEC_SUCCESS) {
        if (++layers > MAX_LAYERS)
            return fv_fail(err, FOVEA_TOO_LARGE, "JPEG XL has more than %d layers", MAX_LAYERS);
        pixels = FV_MAX(pixels, (double)layer.layer_info.xsize * layer.layer_info.ysize);
    }
    const double samples = pixels * (3 + d->basic.num_extra_channels);
    const bool layered = layers > 1 || !layer.is_last;
    const double planes = samples * (layered ? BYTES_PER_LAYERED_SAMPLE : BYTES_PER_SAMPLE);
    info->decoding_bytes = FIXED_BYTES + 2 * d->bytes + (size_t)FV_MIN(planes, 0x1p50);
    return FOVEA_OK;
}

static fovea_status read_headers(jxl_decoding *d, const uint8_t *file, fv_picture_info *info,
                                 fovea_error *err)
{
    FV_TRY(start(d, file, JXL_DEC_FRAME, err));
    JxlDecoderSetCoalescing(d->decoder, JXL_FALSE);
    FV_TRY(read_basic_info(d, err));
    info->width = fv_picture_side(d->basic.xsize);
    info->height = fv_picture_side(d->basic.ysize);
    info->orientation = (int)d->basic.orientation;
    info->pixel_format = d->basic.alpha_bits ? FV_RGBA : d->basic.num_color_channels == 1 ? FV_GRAY : FV_RGB;
    return count_memory(d, info, err);
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    jxl_decoding d = {.bytes = bytes};
    const fovea_status status = read_headers(&d, file, info, err);
    JxlDecoderDestroy(d.decoder);
    return status;
}

/* ---- Decoding ---- */

/* A lossy file holds absolute colours (XYB). Left alone, libjxl gives those as linear light if the file has
 * an ICC profile, which is far too dark. */
static void choose_colours(const jxl_decoding *d)
{
    const JxlColorEncoding srgb = {
        .color_space = d->basic.num_color_channels == 1 ? JXL_COLOR_SPACE_GRAY : JXL_COLOR_SPACE_RGB,
        .white_point = JXL_WHITE_POINT_D65,
        .primaries = JXL_PRIMARIES_SRGB,
        .transfer_function = JXL_TRANSFER_FUNCTION_SRGB,
        .rendering_intent = JXL_RENDERING_INTENT_RELATIVE,
    };
    if (!d->basic.uses_original_profile)
        JxlDecoderSetPreferredColorProfile(d->decoder, &srgb);
}

/* Samples come with 16 bits, since libjxl would round those of a deep file, and some releases dither. */
static void on_pixels(void *user, size_t x, size_t y, size_t count, const void *pixels)
{
    const jxl_decoding *d = user;
    const uint16_t *in = pixels;
    const size_t channels = fv_picture_channels(d->info);
    const bool deep = d->basic.bits_per_sample > 8;
    uint8_t *out = d->out + y * fv_picture_stride(d->info) + x * channels;
    for (size_t i = 0; i < count * channels; i++)
        out[i] = (uint8_t)(deep ? in[i] >> 8 : (in[i] + 128) / 257);
    if (channels == 4 && d->basic.alpha_premultiplied)
        fv_unpremultiply(out, count);
}

static fovea_status read_pixels(jxl_decoding *d, const uint8_t *file, bool *partial, fovea_error *err)
{
    const JxlPixelFormat format = {(uint32_t)fv_picture_channels(d->info), JXL_TYPE_UINT16, JXL_NATIVE_ENDIAN,
                                   0};
    FV_TRY(start(d, file, JXL_DEC_COLOR_ENCODING | JXL_DEC_FULL_IMAGE, err));
    FV_TRY(read_basic_info(d, err));
    FV_TRY(advance(d, JXL_DEC_COLOR_ENCODING, "headers", err));
    choose_colours(d);
    FV_TRY(advance(d, JXL_DEC_NEED_IMAGE_OUT_BUFFER, "headers", err));
    if (JxlDecoderSetImageOutCallback(d->decoder, &format, on_pixels, d) != JXL_DEC_SUCCESS)
        return fv_fail(err, FOVEA_UNSUPPORTED, "libjxl cannot give this JPEG XL as %u channels",
                       format.num_channels);
    const fovea_status status = advance(d, JXL_DEC_FULL_IMAGE, "pixels", err);
    *partial = d->cut && JxlDecoderFlushImage(d->decoder) == JXL_DEC_SUCCESS;
    return status;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    jxl_decoding d = {.bytes = bytes, .info = info};
    d.out = out;
    const fovea_status status = read_pixels(&d, file, partial, err);
    JxlDecoderDestroy(d.decoder);
    return status;
}

static const fv_picture_codec codec = {probe, decode};
static const fv_media_module module = {.picture = &codec};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
