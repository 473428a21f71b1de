/* The first frame of a GIF. Decoded here because libraries disagree with Pillow about the canvas. */
#include "pipeline/media/bytes.h"
#include "pipeline/media/codec.h"

enum { SCREEN_BYTES = 13, DESCRIPTOR_BYTES = 10, HAS_PALETTE = 0x80, INTERLACED = 0x40 };
enum { MAX_CODE_BITS = 12, MAX_CODES = 1 << MAX_CODE_BITS, NONE = -1 };

typedef struct frame {
    int left, top, width, height;
    bool interlaced;
    int transparent; /* an index, or NONE */
    const uint8_t *palette;
    size_t colours;
    size_t data; /* where the LZW stream starts */
} frame;

static size_t take_palette(frame *f, const uint8_t *file, size_t at, int flags)
{
    if (!(flags & HAS_PALETTE))
        return at;
    f->palette = file + at;
    f->colours = (size_t)2 << (flags & 7);
    return at + 3 * f->colours;
}

static size_t skip_extension(frame *f, const uint8_t *file, size_t bytes, size_t at)
{
    if (FV_HAS(file, bytes, at, "!\xF9\4") && file[at + 3] & 1)
        f->transparent = file[at + 6];
    for (at += 2; at < bytes && file[at];)
        at += 1 + (size_t)file[at];
    return at + 1;
}

static fovea_status find_frame(const uint8_t *file, size_t bytes, frame *f, fovea_error *err)
{
    *f = (frame){.transparent = NONE};
    size_t at = bytes < SCREEN_BYTES ? bytes : take_palette(f, file, SCREEN_BYTES, file[10]);
    while (at + DESCRIPTOR_BYTES < bytes && file[at] != ',' && file[at] != ';')
        at = file[at] == '!' ? skip_extension(f, file, bytes, at) : at + 1;
    if (at + DESCRIPTOR_BYTES < bytes && file[at] == ',') {
        const uint8_t *d = file + at;
        f->left = (int)fv_le16(d + 1);
        f->top = (int)fv_le16(d + 3);
        f->width = (int)fv_le16(d + 5);
        f->height = (int)fv_le16(d + 7);
        f->interlaced = d[9] & INTERLACED;
        f->data = take_palette(f, file, at + DESCRIPTOR_BYTES, d[9]);
    }
    if (!f->data || f->data >= bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "GIF ends after %zu bytes, before its first frame", bytes);
    if (!f->width || !f->height)
        return fv_fail(err, FOVEA_BAD_MEDIA, "GIF's first frame is %dx%d", f->width, f->height);
    return FOVEA_OK;
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    frame f;
    FV_TRY(find_frame(file, bytes, &f, err));
    info->width = FV_MAX((int)fv_le16(file + 6), f.left + f.width);
    info->height = FV_MAX((int)fv_le16(file + 8), f.top + f.height);
    info->pixel_format = f.transparent == NONE ? FV_RGB : FV_RGBA;
    return FOVEA_OK;
}

typedef struct lzw {
    const uint8_t *at, *end;
    int block_left; /* the stream comes in counted blocks */
    uint32_t bits;
    int bit_count;
    int root_bits, code_bits, next_code, previous;
    uint8_t first; /* of the previous code's string */
    int pending;   /* indexes on `stack` */
    uint16_t prefix[MAX_CODES];
    uint8_t suffix[MAX_CODES], stack[MAX_CODES + 1];
} lzw;

static void reset_codes(lzw *z)
{
    z->code_bits = z->root_bits + 1;
    z->next_code = (1 << z->root_bits) + 2;
    z->previous = NONE;
}

static int read_code(lzw *z)
{
    for (; z->bit_count < z->code_bits; z->bit_count += 8, z->block_left--) {
        if (!z->block_left && z->at < z->end)
            z->block_left = *z->at++;
        if (!z->block_left || z->at == z->end)
            return NONE;
        z->bits |= (uint32_t)*z->at++ << z->bit_count;
    }
    const int code = (int)(z->bits & ((1U << z->code_bits) - 1));
    z->bits >>= z->code_bits;
    z->bit_count -= z->code_bits;
    return code;
}

/* Puts the next code's string on the stack, last index first. False if the stream ends or is damaged. */
static bool expand_code(lzw *z)
{
    const int clear = 1 << z->root_bits;
    int code;
    while ((code = read_code(z)) == clear)
        reset_codes(z);
    if (code == NONE || code == clear + 1 || code > z->next_code - (z->previous == NONE))
        return false;

    int link = code;
    if (code == z->next_code) { /* the entry about to be made: the previous string, then its first index */
        z->stack[z->pending++] = z->first;
        link = z->previous;
    }
    for (; link > clear; link = z->prefix[link])
        z->stack[z->pending++] = z->suffix[link];
    z->stack[z->pending++] = z->first = (uint8_t)link;

    if (z->previous != NONE && z->next_code < MAX_CODES) {
        z->prefix[z->next_code] = (uint16_t)z->previous;
        z->suffix[z->next_code++] = z->first;
        if (z->next_code >= 1 << z->code_bits && z->code_bits < MAX_CODE_BITS)
            z->code_bits++;
    }
    z->previous = code;
    return true;
}

/* Where the nth row of an interlaced stream belongs. */
static int interlaced_row(int n, int height)
{
    for (int first = 0, step = 8;; step = first ? step / 2 : step, first = step / 2) {
        const int rows = (height - first + step - 1) / step;
        if (n < rows)
            return first + n * step;
        n -= rows;
    }
}

/* Without a palette, indexes are greys. Past a palette's end they are black. */
static void make_colours(const frame *f, uint8_t rgba[256][4])
{
    for (size_t i = 0; i < 256; i++) {
        for (size_t c = 0; c < 3; c++)
            rgba[i][c] = !f->palette ? (uint8_t)i : i < f->colours ? f->palette[3 * i + c] : 0;
        rgba[i][3] = (int)i == f->transparent ? 0 : 255;
    }
}

static void put_pixel(uint8_t *out, const uint8_t rgba[4], size_t channels)
{
    memcpy(out, rgba, 3);
    if (channels == 4)
        out[3] = rgba[3];
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    frame f;
    FV_TRY(find_frame(file, bytes, &f, err));
    lzw z = {.at = file + f.data + 1, .end = file + bytes, .root_bits = file[f.data]};
    if (z.root_bits < 1 || z.root_bits > 8)
        return fv_fail(err, FOVEA_BAD_MEDIA, "GIF's code size is %d, not 1 to 8", z.root_bits);
    reset_codes(&z);

    uint8_t colours[256][4];
    make_colours(&f, colours);
    const size_t channels = fv_picture_channels(info), stride = fv_picture_stride(info);
    if (f.width < info->width || f.height < info->height)
        for (size_t at = 0; at < info->pixel_bytes; at += channels)
            put_pixel(out + at, colours[FV_MAX(f.transparent, 0)], channels);

    for (int n = 0; n < f.height; n++) {
        const int y = f.top + (f.interlaced ? interlaced_row(n, f.height) : n);
        uint8_t *row = out + (size_t)y * stride + (size_t)f.left * channels;
        for (int x = 0; x < f.width; x++, row += channels) {
            if (!z.pending && !expand_code(&z))
                return fv_fail(err, FOVEA_BAD_MEDIA, "GIF %s after %td bytes, at row %d of %d",
                               z.at == z.end ? "ends" : "is damaged", z.at - file, n, f.height);
            put_pixel(row, colours[z.stack[--z.pending]], channels);
        }
        *partial = true;
    }
    return FOVEA_OK;
}

const fv_picture_codec fv_gif_codec = {probe, decode};
