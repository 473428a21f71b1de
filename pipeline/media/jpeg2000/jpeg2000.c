/* JPEG 2000 through OpenJPEG, as a JP2 file or a bare codestream. OpenJPEG gives a plane of integers for each
 * component, which become 8-bit colours here as they do in Pillow. */
#include <openjpeg.h>
#include <stdio.h>
#include <string.h>

#include "base/module.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/jpeg2000/headers.h"

enum { STREAM_BUFFER_BYTES = 64 << 10, MAX_BITS = 31 };

typedef struct memory_stream {
    const uint8_t *file;
    size_t bytes, at;
    char complaint[256]; /* OpenJPEG's first */
} memory_stream;

/* ---- Decoding ---- */

static OPJ_SIZE_T on_read(void *out, OPJ_SIZE_T wanted, void *user)
{
    memory_stream *s = user;
    const size_t count = FV_MIN(wanted, s->bytes - s->at);
    memcpy(out, s->file + s->at, count);
    s->at += count;
    return count ? count : (OPJ_SIZE_T)-1;
}

static OPJ_BOOL on_seek(OPJ_OFF_T to, void *user)
{
    memory_stream *s = user;
    s->at = FV_MIN((uint64_t)to, s->bytes);
    return s->at == (uint64_t)to;
}

static OPJ_OFF_T on_skip(OPJ_OFF_T count, void *user)
{
    const memory_stream *s = user;
    return on_seek((OPJ_OFF_T)s->at + count, user) ? count : -1;
}

static void on_error(const char *message, void *user)
{
    memory_stream *s = user;
    if (!s->complaint[0])
        snprintf(s->complaint, sizeof s->complaint, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool is_probed_size(const opj_image_t *image, const fv_picture_info *info)
{
    return image->x1 - image->x0 == (uint32_t)info->width &&
           image->y1 - image->y0 == (uint32_t)info->height && image->numcomps >= 1 &&
           image->numcomps <= FV_JPEG2000_MAX_CHANNELS;
}

/* Unless `strict`, a codestream that is cut short gives what it has. The caller destroys *image. */
static fovea_status read_image(memory_stream s, const fv_picture_info *info, bool strict, opj_image_t **image,
                               fovea_error *err)
{
    opj_codec_t *codec = opj_create_decompress(fv_jpeg2000_is_bare(s.file) ? OPJ_CODEC_J2K : OPJ_CODEC_JP2);
    opj_stream_t *stream = opj_stream_create(STREAM_BUFFER_BYTES, OPJ_STREAM_READ);
    fovea_status status = codec && stream ? FOVEA_OK : fv_fail_memory(err);
    if (status == FOVEA_OK) {
        opj_stream_set_user_data(stream, &s, NULL);
        opj_stream_set_user_data_length(stream, s.bytes);
        opj_stream_set_read_function(stream, on_read);
        opj_stream_set_seek_function(stream, on_seek);
        opj_stream_set_skip_function(stream, on_skip);
        opj_set_error_handler(codec, on_error, &s);
        opj_dparameters_t parameters;
        opj_set_default_decoder_parameters(&parameters);
        if (!opj_setup_decoder(codec, &parameters) || !opj_decoder_set_strict_mode(codec, strict) ||
            !opj_read_header(stream, codec, image) || !is_probed_size(*image, info) ||
            !opj_decode(codec, stream, *image) || !is_probed_size(*image, info) || (strict && s.complaint[0]))
            status = fv_fail(err, FOVEA_BAD_MEDIA, "JPEG 2000 is damaged or cut: %s",
                             s.complaint[0] ? s.complaint : "its headers disagree");
    }
    opj_stream_destroy(stream);
    opj_destroy_codec(codec);
    return status;
}

/* ---- From components to colours ---- */

static fovea_status check_components(const opj_image_t *image, fovea_error *err)
{
    for (const opj_image_comp_t *c = image->comps; c < image->comps + image->numcomps; c++)
        if (!c->data || !c->w || !c->h || c->prec < 1 || c->prec > MAX_BITS)
            return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG 2000 has no samples for component %td",
                           c - image->comps);
    if (image->color_space == OPJ_CLRSPC_EYCC)
        return fv_fail(err, FOVEA_UNSUPPORTED, "JPEG 2000 in e-sYCC is not supported");
    return FOVEA_OK;
}

/* A file that does not name its colour space is YCbCr if its second component is subsampled. */
static bool is_ycbcr(const opj_image_t *image)
{
    const opj_image_comp_t *c = image->comps;
    return image->numcomps >= 3 &&
           (image->color_space == OPJ_CLRSPC_SYCC || (image->color_space <= OPJ_CLRSPC_UNSPECIFIED &&
                                                      c[0].dx * c[0].dy == 1 && c[1].dx * c[1].dy > 1));
}

/* Takes the nearest sample of a subsampled component. Pillow rounds colours of 9 to 15 bits, but not grey. */
static int level_at(const opj_image_t *image, uint32_t component, uint32_t x, uint32_t y)
{
    const opj_image_comp_t *c = &image->comps[component];
    const size_t at = (size_t)FV_MIN(y / c->dy, c->h - 1) * c->w + FV_MIN(x / c->dx, c->w - 1);
    const int64_t value = FV_MAX(c->data[at] + (c->sgnd ? INT64_C(1) << (c->prec - 1) : 0), 0);
    const int64_t half = image->numcomps > 1 && c->prec > 8 && c->prec < 16 ? 1 << (c->prec - 9) : 0;
    return (int)FV_MIN((value + half) << 8 >> c->prec, 255);
}

/* One term of Pillow's conversion from YCbCr, in 64ths. */
static int chroma_term(double weight, int chroma)
{
    return (int)(weight * (chroma - 128) * 64 + 0.5);
}

static void to_rgba(const opj_image_t *image, bool ycbcr, int v[4])
{
    if (image->numcomps <= 2) {
        v[3] = image->numcomps == 2 ? v[1] : 255;
        v[1] = v[2] = v[0];
    } else if (ycbcr) {
        const int y = v[0], cb = v[1], cr = v[2];
        v[0] = fv_clamp_u8(y + (chroma_term(1.402, cr) >> 6));
        v[1] = fv_clamp_u8(y + ((chroma_term(-0.34414, cb) + chroma_term(-0.71414, cr)) >> 6));
        v[2] = fv_clamp_u8(y + (chroma_term(1.772, cb) >> 6));
    } else if (image->numcomps == 4 && image->color_space == OPJ_CLRSPC_CMYK) {
        for (int c = 0; c < 3; c++)
            v[c] = fv_under_black(255U - (unsigned)v[c], 255U - (unsigned)v[3]);
        v[3] = 255;
    }
}

static void convert(const opj_image_t *image, const fv_picture_info *info, uint8_t *out)
{
    const bool ycbcr = is_ycbcr(image);
    const size_t channels = fv_picture_channels(info);
    for (uint32_t y = 0; y < (uint32_t)info->height; y++) {
        for (uint32_t x = 0; x < (uint32_t)info->width; x++) {
            int v[FV_JPEG2000_MAX_CHANNELS] = {0, 0, 0, 255};
            for (uint32_t c = 0; c < image->numcomps; c++)
                v[c] = level_at(image, c, x, y);
            to_rgba(image, ycbcr, v);
            for (size_t c = 0; c < channels; c++)
                *out++ = (uint8_t)v[c];
        }
    }
}

static fovea_status decode_as(memory_stream s, const fv_picture_info *info, bool strict, uint8_t *out,
                              fovea_error *err)
{
    opj_image_t *image = NULL;
    fovea_status status = read_image(s, info, strict, &image, err);
    if (status == FOVEA_OK && (status = check_components(image, err)) == FOVEA_OK)
        convert(image, info, out);
    opj_image_destroy(image);
    return status;
}

/* That is what OpenJPEG makes of a codestream that has lost all its packets. */
static bool is_flat(const uint8_t *pixels, const fv_picture_info *info)
{
    const size_t channels = fv_picture_channels(info);
    return memcmp(pixels, pixels + channels, info->pixel_bytes - channels) == 0;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    const memory_stream s = {.file = file, .bytes = bytes};
    const fovea_status status = decode_as(s, info, true, out, err);
    if (status == FOVEA_BAD_MEDIA && decode_as(s, info, false, out, NULL) == FOVEA_OK)
        *partial = !is_flat(out, info);
    return status;
}

static const fv_picture_codec codec = {fv_jpeg2000_probe, decode};
static const fv_media_module module = {.picture = &codec};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
