/* BMP: palettes, run lengths and bit fields, with Pillow's choices on alpha and on widening short fields. */
#include "pipeline/media/bytes.h"
#include "pipeline/media/codec.h"

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, ALPHA_HEADER = 56 };
enum { PLAIN, RLE8, RLE4, BIT_FIELDS };

typedef struct bitmap {
    int width, height;
    bool top_down;
    uint32_t bits, compression;
    uint32_t masks[4];                             /* red, green, blue, alpha */
    size_t palette, colours, colour_bytes, pixels; /* `palette` and `pixels` are offsets */
} bitmap;

static void read_core_header(const uint8_t *header, bitmap *b)
{
    b->width = (int)fv_le16(header + 4);
    b->height = (int)fv_le16(header + 6);
    b->bits = fv_le16(header + 10);
    b->colour_bytes = 3;
}

static void read_info_header(const uint8_t *header, bitmap *b)
{
    const uint32_t height = fv_le32(header + 8);
    b->top_down = height > INT32_MAX;
    b->width = fv_picture_side(fv_le32(header + 4));
    b->height = fv_picture_side(b->top_down ? 0 - height : height);
    b->bits = fv_le16(header + 14);
    b->compression = fv_le32(header + 16);
    b->colours = fv_le32(header + 32);
    b->colour_bytes = 4;
}

static bool is_supported(const bitmap *b)
{
    const bool fields = b->bits == 16 || b->bits == 24 || b->bits == 32;
    switch (b->compression) {
    case PLAIN: return fields || b->bits == 1 || b->bits == 2 || b->bits == 4 || b->bits == 8;
    case RLE8: return b->bits == 8;
    case RLE4: return b->bits == 4;
    case BIT_FIELDS: return fields;
    default: return false;
    }
}

static fovea_status ends_early(size_t bytes, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_MEDIA, "BMP ends after %zu bytes, before its pixels", bytes);
}

/* Only declared masks give alpha: the fourth byte of a plain 32-bit pixel is padding. */
static void read_masks(const uint8_t *header, size_t header_bytes, bitmap *b)
{
    const uint32_t field = b->bits == 16 ? 5 : 8;
    for (size_t c = 0; c < 3; c++)
        b->masks[c] = ((1U << field) - 1) << (2 - c) * field;
    if (b->compression == BIT_FIELDS && fv_le32(header + INFO_HEADER))
        for (size_t c = 0; c < (header_bytes >= ALPHA_HEADER ? 4U : 3U); c++)
            b->masks[c] = fv_le32(header + INFO_HEADER + 4 * c);
}

static fovea_status read_headers(const uint8_t *file, size_t bytes, bitmap *b, fovea_error *err)
{
    const uint8_t *header = file + FILE_HEADER;
    const size_t header_bytes = fv_le32(header);
    *b = (bitmap){.pixels = fv_le32(file + 10), .palette = FILE_HEADER + header_bytes};
    if (header_bytes != CORE_HEADER && header_bytes < INFO_HEADER)
        return fv_fail(err, FOVEA_UNSUPPORTED, "BMP headers of %zu bytes are not supported", header_bytes);
    if (bytes < b->palette)
        return ends_early(bytes, err);
    (header_bytes == CORE_HEADER ? read_core_header : read_info_header)(header, b);
    if (!is_supported(b))
        return fv_fail(err, FOVEA_UNSUPPORTED, "BMP with %u bits a pixel and compression %u is not supported",
                       b->bits, b->compression);

    if (b->compression == BIT_FIELDS)
        b->palette = FV_MAX(b->palette, FILE_HEADER + INFO_HEADER + 12);
    b->colours = b->bits > 8 ? 0 : b->colours ? FV_MIN(b->colours, 256) : 1U << b->bits;
    if (b->pixels <= b->palette) /* some writers leave the palette out of the offset */
        b->pixels = b->palette + b->colours * b->colour_bytes;
    if (bytes <= b->pixels)
        return ends_early(bytes, err);
    b->colours = FV_MIN(b->colours, (b->pixels - b->palette) / b->colour_bytes);
    read_masks(header, header_bytes, b);
    return FOVEA_OK;
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    bitmap b;
    FV_TRY(read_headers(file, bytes, &b, err));
    info->width = b.width;
    info->height = b.height;
    info->pixel_format = b.masks[3] ? FV_RGBA : FV_RGB;
    return FOVEA_OK;
}

typedef struct canvas {
    const bitmap *bitmap;
    uint8_t *out;
    size_t channels;
    uint8_t palette[256][3];
} canvas;

/* The nth row in the file's order. */
static uint8_t *row_of(const canvas *c, size_t n)
{
    const bitmap *b = c->bitmap;
    return c->out + (b->top_down ? n : (size_t)b->height - 1 - n) * (size_t)b->width * c->channels;
}

static void unpack_field(const canvas *c, size_t channel, const uint8_t *in, uint8_t *row)
{
    const uint32_t mask = c->bitmap->masks[channel], size = c->bitmap->bits / 8;
    const int shift = mask ? __builtin_ctz(mask) : 0;
    const uint64_t most = FV_MAX(mask >> shift, 1);
    for (size_t x = 0; x < (size_t)c->bitmap->width; x++, in += size) {
        const uint32_t word = size == 4 ? fv_le32(in) : fv_le16(in) | (size == 3 ? (uint32_t)in[2] << 16 : 0);
        const uint64_t value = (word & mask) >> shift;
        row[x * c->channels + channel] = (uint8_t)(most == 255 ? value : value * 255 / most);
    }
}

static fovea_status decode_rows(const canvas *c, const uint8_t *file, size_t bytes, bool *partial,
                                fovea_error *err)
{
    const bitmap *b = c->bitmap;
    const size_t used = FV_DIV_UP((size_t)b->width * b->bits, 8), stride = FV_ROUND_UP(used, 4);
    const size_t rows = (bytes - b->pixels + stride - used) / stride;
    *partial = rows > 0;
    for (size_t n = 0; n < (size_t)b->height; n++) {
        if (n == rows)
            return fv_fail(err, FOVEA_BAD_MEDIA, "BMP ends after %zu bytes, at row %zu of %d", bytes, rows,
                           b->height);
        const uint8_t *in = file + b->pixels + n * stride;
        uint8_t *row = row_of(c, n);
        if (b->bits > 8)
            for (size_t channel = 0; channel < c->channels; channel++)
                unpack_field(c, channel, in, row);
        else
            for (size_t x = 0; x < (size_t)b->width; x++)
                memcpy(row + 3 * x, c->palette[fv_packed_sample(in, x, b->bits)], 3);
    }
    return FOVEA_OK;
}

/* A run repeats the indexes of one byte; a literal takes them from successive bytes. Both stop at the edge.
 */
static void put_run(const canvas *c, size_t x, size_t y, const uint8_t *in, size_t count, bool literal)
{
    const uint32_t bits = c->bitmap->bits;
    for (size_t i = 0; i < count && x + i < (size_t)c->bitmap->width; i++)
        memcpy(row_of(c, y) + 3 * (x + i),
               c->palette[fv_packed_sample(in, literal ? i : i % (8 / bits), bits)], 3);
}

static fovea_status decode_runs(const canvas *c, const uint8_t *file, size_t bytes, bool *partial,
                                fovea_error *err)
{
    enum { END_OF_ROW, END_OF_PICTURE, MOVE };
    const bitmap *b = c->bitmap;
    const size_t width = (size_t)b->width, height = (size_t)b->height;
    for (size_t i = 0; i < width * height; i++) /* pixels that the runs skip */
        memcpy(c->out + 3 * i, c->palette[0], 3);

    for (size_t at = b->pixels, x = 0, y = 0; y + (x >= width) < height;) {
        const bool escape = bytes - at >= 2 && file[at] == 0;
        const size_t code = escape ? file[at + 1] : 0;
        const size_t operands = code > MOVE ? 2 * FV_DIV_UP(code * b->bits, 16) : code == MOVE ? 2 : 0;
        *partial = y > 0;
        if (bytes - at < 2 + operands)
            return fv_fail(err, FOVEA_BAD_MEDIA, "BMP ends after %zu bytes, at row %zu of %zu", bytes, y,
                           height);
        if (!escape || code > MOVE) {
            const size_t count = escape ? code : file[at];
            put_run(c, x, y, file + at + 1 + escape, count, escape);
            x += count;
        } else if (code == MOVE) {
            x += file[at + 2];
            y += file[at + 3];
        } else {
            x = 0;
            y = code == END_OF_ROW ? y + 1 : height;
        }
        at += 2 + operands;
    }
    return FOVEA_OK;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    bitmap b;
    FV_TRY(read_headers(file, bytes, &b, err));
    canvas c = {.bitmap = &b, .channels = fv_picture_channels(info)};
    c.out = out;
    for (size_t i = 0; i < b.colours; i++)
        for (size_t channel = 0; channel < 3; channel++)
            c.palette[i][channel] = file[b.palette + i * b.colour_bytes + 2 - channel];
    const bool runs = b.compression == RLE8 || b.compression == RLE4;
    return (runs ? decode_runs : decode_rows)(&c, file, bytes, partial, err);
}

const fv_picture_codec fv_bmp_codec = {probe, decode};
