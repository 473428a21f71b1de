/* The first page of a TIFF, at full resolution. libtiff decompresses; samples are converted here, because its
 * own RGBA reader rounds 16 bits and premultiplies alpha, unlike Pillow. */
#include <stdlib.h>

#include "base/module.h"
#include "pipeline/media/bytes.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/exif.h"
#include "pipeline/media/tiff/directories.h"
#include "pipeline/media/tiff/source.h"

enum { MAX_SAMPLES = 8 };

/* A block is a strip or a tile. */
typedef struct page {
    TIFF *tiff;
    fv_tiff_picture picture;
    uint32_t width, height, block_width, block_height;
    uint16_t bits, samples, photometric, compression;
    int colours; /* samples before any alpha */
    bool planar, alpha, premultiplied;
    bool subsampled; /* YCbCr that only libtiff's RGBA reader converts */
    size_t block_stride, block_bytes;
    uint16_t *palette[3];
} page;

static fovea_status damaged(fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_MEDIA, "TIFF is damaged: %s", fv_tiff_complaint());
}

static fovea_status damaged_at(const page *p, uint32_t row, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_MEDIA, "TIFF is damaged or cut at row %u of %u: %s", row, p->height,
                   fv_tiff_complaint());
}

static uint16_t short_field(TIFF *tiff, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static fovea_status read_colours(page *p, fovea_error *err)
{
    if (p->photometric == PHOTOMETRIC_YCBCR && p->samples == 1) {
        p->photometric = PHOTOMETRIC_MINISBLACK;
    } else if (p->photometric == PHOTOMETRIC_YCBCR) {
        p->subsampled = p->compression != COMPRESSION_JPEG || p->planar;
        if (!p->subsampled)
            TIFFSetField(p->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        p->photometric = PHOTOMETRIC_RGB;
    }
    if (p->photometric == PHOTOMETRIC_MINISWHITE && p->bits == 16) /* Pillow inverts only up to 8 bits */
        p->photometric = PHOTOMETRIC_MINISBLACK;
    switch (p->photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK: p->colours = 1; break;
    case PHOTOMETRIC_RGB: p->colours = 3; break;
    case PHOTOMETRIC_SEPARATED: p->colours = 4; break;
    case PHOTOMETRIC_PALETTE:
        p->colours = 1;
        if (!TIFFGetField(p->tiff, TIFFTAG_COLORMAP, &p->palette[0], &p->palette[1], &p->palette[2]))
            return fv_fail(err, FOVEA_BAD_MEDIA, "TIFF lacks its palette");
        break;
    default:
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "TIFF's photometric interpretation %d is not grey, palette, RGB, CMYK or YCbCr",
                       p->photometric);
    }
    if (p->samples < p->colours || p->samples > MAX_SAMPLES)
        return fv_fail(err, FOVEA_UNSUPPORTED, "TIFF has %d samples a pixel, not %d to %d", p->samples,
                       p->colours, MAX_SAMPLES);
    return FOVEA_OK;
}

/* A fourth RGB sample that the file does not describe is alpha, as in Pillow. */
static void read_alpha(page *p)
{
    uint16_t count = 0, *kinds = NULL;
    if (p->samples == p->colours || p->subsampled)
        return;
    if (!p->picture.describes_extra_samples) {
        p->alpha = p->colours == 3;
    } else if (TIFFGetField(p->tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count) {
        p->alpha = kinds[0] != EXTRASAMPLE_UNSPECIFIED;
        p->premultiplied = kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    }
}

static fovea_status read_blocks(page *p, fovea_error *err)
{
    const bool tiled = TIFFIsTiled(p->tiff);
    if (tiled) {
        TIFFGetField(p->tiff, TIFFTAG_TILEWIDTH, &p->block_width);
        TIFFGetField(p->tiff, TIFFTAG_TILELENGTH, &p->block_height);
    } else {
        TIFFGetFieldDefaulted(p->tiff, TIFFTAG_ROWSPERSTRIP, &p->block_height);
        p->block_width = p->width;
        p->block_height = FV_MIN(p->block_height, p->height);
    }
    p->block_stride = tiled ? TIFFTileRowSize64(p->tiff) : TIFFScanlineSize64(p->tiff);
    p->block_bytes = tiled ? TIFFTileSize64(p->tiff) : TIFFStripSize64(p->tiff);
    if (!p->block_width || !p->block_height || !p->block_stride || !p->block_bytes)
        return damaged(err);
    /* Tiles may overhang a small picture, but not by so much that they evade the caller's pixel limit. */
    if ((uint64_t)p->block_width * p->block_height / 4 > FV_MAX((uint64_t)p->width * p->height, 1 << 20))
        return fv_fail(err, FOVEA_BAD_MEDIA, "TIFF of %ux%u has tiles of %ux%u", p->width, p->height,
                       p->block_width, p->block_height);
    return FOVEA_OK;
}

static fovea_status open_page(page *p, fv_tiff_source *source, fovea_error *err)
{
    *p = (page){0};
    FV_TRY(fv_tiff_find_picture(source->file, source->bytes, &p->picture, err));
    if (!(p->tiff = fv_tiff_open(source, p->picture.directory)))
        return damaged(err);
    TIFFGetField(p->tiff, TIFFTAG_IMAGEWIDTH, &p->width);
    TIFFGetField(p->tiff, TIFFTAG_IMAGELENGTH, &p->height);
    p->bits = short_field(p->tiff, TIFFTAG_BITSPERSAMPLE);
    p->samples = short_field(p->tiff, TIFFTAG_SAMPLESPERPIXEL);
    p->photometric = short_field(p->tiff, TIFFTAG_PHOTOMETRIC);
    p->compression = short_field(p->tiff, TIFFTAG_COMPRESSION);
    p->planar = short_field(p->tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;

    const uint16_t kind = short_field(p->tiff, TIFFTAG_SAMPLEFORMAT);
    const bool is_unsigned = kind == SAMPLEFORMAT_UINT || kind == SAMPLEFORMAT_VOID;
    if (!is_unsigned || !p->bits || 16 % p->bits)
        return fv_fail(
            err, FOVEA_UNSUPPORTED,
            "TIFF has %d-bit %s samples; only unsigned ones of 1, 2, 4, 8 or 16 bits are supported", p->bits,
            is_unsigned                ? "unsigned"
            : kind == SAMPLEFORMAT_INT ? "signed"
                                       : "floating-point");
    if (!TIFFIsCODECConfigured(p->compression))
        return fv_fail(err, FOVEA_UNSUPPORTED, "TIFF compression %d is not supported", p->compression);
    FV_TRY(read_colours(p, err));
    read_alpha(p);
    return read_blocks(p, err);
}

static void close_page(page *p)
{
    if (p->tiff)
        TIFFClose(p->tiff);
}

static int find_orientation(const page *p)
{
    uint16_t stated = p->picture.inherited_orientation;
    if (TIFFGetField(p->tiff, TIFFTAG_ORIENTATION, &stated) || stated)
        return stated >= 1 && stated <= 8 ? stated : 1;
    uint32_t bytes = 0;
    const uint8_t *xmp = NULL;
    TIFFGetField(p->tiff, TIFFTAG_XMLPACKET, &bytes, &xmp);
    return fv_metadata_orientation(&(fv_metadata){.xmp = xmp, .xmp_bytes = bytes});
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    fv_tiff_source source = {file, bytes, 0};
    page p;
    const fovea_status status = open_page(&p, &source, err);
    if (status == FOVEA_OK) {
        info->width = fv_picture_side(p.width);
        info->height = fv_picture_side(p.height);
        info->orientation = find_orientation(&p);
        info->pixel_format = p.alpha ? FV_RGBA : p.colours == 1 && !p.palette[0] ? FV_GRAY : FV_RGB;
        /* Decoding holds a block and a codec's coefficients for it, a copy of its coded bytes, and the table
         * of blocks. */
        const size_t blocks = TIFFIsTiled(p.tiff) ? TIFFNumberOfTiles(p.tiff) : TIFFNumberOfStrips(p.tiff);
        info->decoding_bytes = (2 << 20) + 3 * p.block_bytes + bytes + 16 * blocks;
        if (p.subsampled)
            info->decoding_bytes += (size_t)p.width * p.block_height * sizeof(uint32_t);
    }
    close_page(&p);
    return status;
}

static unsigned stored_sample(const page *p, const uint8_t *row, size_t index)
{
    return p->bits == 16 ? ((const uint16_t *)row)[index] : fv_packed_sample(row, index, p->bits);
}

/* Moves sample `s` of `count` pixels to its place. Black ink comes after the colours that it darkens. */
static void put_samples(const page *p, int s, const uint8_t *row, size_t count, uint8_t *out, size_t channels)
{
    const size_t step = p->planar ? 1 : p->samples, first = p->planar ? 0 : (size_t)s;
    const bool ink = p->photometric == PHOTOMETRIC_MINISWHITE || p->photometric == PHOTOMETRIC_SEPARATED;
    const unsigned widen = p->bits < 8 ? 255 / ((1U << p->bits) - 1) : 1;
    for (size_t x = 0; x < count; x++, out += channels) {
        const unsigned stored = stored_sample(p, row, first + x * step);
        const uint8_t level = (uint8_t)(p->bits == 16 ? stored >> 8 : stored * widen);
        const uint8_t light = ink ? 255 - level : level;
        if (s == p->colours)
            out[3] = level;
        else if (s == 3)
            for (int c = 0; c < 3; c++)
                out[c] = fv_under_black(out[c], light);
        else if (p->colours > 1 || channels == 1)
            out[s] = light;
        else
            for (int c = 0; c < 3; c++)
                out[c] = p->palette[0] ? (uint8_t)(p->palette[c][stored] >> 8) : light;
    }
}

static void put_row(const page *p, int plane, const uint8_t *row, size_t count, uint8_t *out, size_t channels)
{
    const bool light = p->photometric == PHOTOMETRIC_RGB || p->photometric == PHOTOMETRIC_MINISBLACK;
    if (p->planar)
        put_samples(p, plane, row, count, out, channels);
    else if (p->bits == 8 && light && p->samples == channels && p->colours + p->alpha == p->samples)
        memcpy(out, row, count * channels);
    else
        for (int s = 0; s < p->colours + p->alpha; s++)
            put_samples(p, s, row, count, out, channels);
}

static bool decode_block(const page *p, uint32_t x, uint32_t y, uint8_t *block, uint8_t *out, size_t channels)
{
    const size_t columns = FV_MIN(p->block_width, p->width - x),
                 rows = FV_MIN(p->block_height, p->height - y);
    for (int plane = 0; plane < (p->planar ? p->colours + p->alpha : 1); plane++) {
        const tmsize_t got =
            TIFFIsTiled(p->tiff)
                ? TIFFReadTile(p->tiff, block, x, y, 0, (uint16_t)plane)
                : TIFFReadEncodedStrip(p->tiff, TIFFComputeStrip(p->tiff, y, (uint16_t)plane), block,
                                       (tmsize_t)p->block_bytes);
        if (got < (tmsize_t)(rows * p->block_stride))
            return false;
        for (size_t r = 0; r < rows; r++)
            put_row(p, plane, block + r * p->block_stride, columns, out + ((y + r) * p->width + x) * channels,
                    channels);
    }
    return true;
}

/* Blocks are coded apart, so decoding goes on past a damaged one, if only to learn that another is sound. */
static fovea_status decode_blocks(const page *p, const fv_picture_info *info, uint8_t *out, bool *partial,
                                  fovea_error *err)
{
    uint8_t *block = calloc(1, p->block_bytes); /* some codecs only warn of a short block */
    if (!block)
        return fv_fail_memory(err);
    fovea_status status = FOVEA_OK;
    for (uint32_t y = 0; y < p->height; y += p->block_height) {
        for (uint32_t x = 0; x < p->width && (status == FOVEA_OK || !*partial || info->salvage);
             x += p->block_width) {
            if (decode_block(p, x, y, block, out, fv_picture_channels(info)))
                *partial = true;
            else if (status == FOVEA_OK)
                status = damaged_at(p, y, err);
        }
    }
    free(block);
    if (p->premultiplied && (status == FOVEA_OK || info->salvage))
        fv_unpremultiply(out, (size_t)p->width * p->height);
    return status;
}

static fovea_status decode_subsampled(const page *p, uint8_t *out, bool *partial, fovea_error *err)
{
    char reason[1024];
    TIFFRGBAImage image;
    if (!TIFFRGBAImageBegin(&image, p->tiff, true, reason))
        return fv_fail(err, FOVEA_UNSUPPORTED, "this YCbCr TIFF is not supported: %.200s", reason);
    image.req_orientation = image.orientation; /* rows as stored */

    uint32_t *band = calloc((size_t)p->width * p->block_height, sizeof *band);
    fovea_status status = band ? FOVEA_OK : fv_fail_memory(err);
    for (uint32_t y = 0; y < p->height && status == FOVEA_OK; y += p->block_height) {
        const uint32_t rows = FV_MIN(p->block_height, p->height - y);
        image.row_offset = (int)y;
        if (!TIFFRGBAImageGet(&image, band, p->width, rows)) {
            status = damaged_at(p, y, err);
            break;
        }
        *partial = true;
        for (size_t i = 0; i < (size_t)p->width * rows; i++) {
            *out++ = (uint8_t)TIFFGetR(band[i]);
            *out++ = (uint8_t)TIFFGetG(band[i]);
            *out++ = (uint8_t)TIFFGetB(band[i]);
        }
    }
    free(band);
    TIFFRGBAImageEnd(&image);
    return status;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    fv_tiff_source source = {file, bytes, 0};
    page p;
    fovea_status status = open_page(&p, &source, err);
    if (status == FOVEA_OK)
        status = p.subsampled ? decode_subsampled(&p, out, partial, err)
                              : decode_blocks(&p, info, out, partial, err);
    close_page(&p);
    return status;
}

static const fv_picture_codec codec = {probe, decode};
static const fv_media_module module = {.picture = &codec};
FV_MODULE(FV_MEDIA_MODULE_VERSION, &module);
