/* The three steps of resizing, on lines of 8-bit RGB. The arithmetic is the reference's, to the bit. */
#include "kernels/cpu/simd/vector.h"

enum { CHUNK = 256 }; /* pixels that are converted at a time */

/* ---- Converting: first to a word per pixel, in loops that the compiler vectorises ---- */

ALWAYS_INLINE uint32_t word_of(fv_rgb c)
{
    return (uint32_t)(c.r | c.g << 8 | c.b << 16);
}

/* Converts only whole pairs of pixels, which share their chroma. */
ALWAYS_INLINE void words_from_yuv(fv_yuv_matrix m, const uint8_t *y, size_t y_step, const uint8_t *u,
                                  const uint8_t *v, size_t chroma_step, size_t count,
                                  uint32_t *restrict words)
{
    for (size_t i = 0; i < count / 2; i++) {
        const int blue = u[i * chroma_step], red = v[i * chroma_step];
        words[2 * i] = word_of(fv_yuv_to_rgb(&m, y[2 * i * y_step], blue, red));
        words[2 * i + 1] = word_of(fv_yuv_to_rgb(&m, y[(2 * i + 1) * y_step], blue, red));
    }
}

ALWAYS_INLINE void words_from_packed(const uint8_t *row, fv_pixel_format format, size_t first, size_t count,
                                     uint32_t *restrict words)
{
    const fv_pixels line = {{row}, .format = format};
    for (size_t i = 0; i < count; i++)
        words[i] = word_of(fv_stored_pixel(&line, first + i, 0));
}

/* `x` is even. */
static void to_words(const fv_pixels *p, size_t x, size_t y, size_t count, uint32_t *restrict words)
{
    const uint8_t *row = p->plane[0] + y * p->stride[0], *u;
    switch (p->format) {
    case FV_RGB: words_from_packed(row, FV_RGB, x, count, words); return;
    case FV_BGR: words_from_packed(row, FV_BGR, x, count, words); return;
    case FV_RGBA: words_from_packed(row, FV_RGBA, x, count, words); return;
    case FV_BGRA: words_from_packed(row, FV_BGRA, x, count, words); return;
    case FV_GRAY: words_from_packed(row, FV_GRAY, x, count, words); return;
    case FV_JFIF:
        for (size_t i = 0; i < count; i++)
            words[i] = word_of(fv_jfif_pixel(p, (int)(x + i), (int)y));
        return;
    case FV_NV12:
        u = p->plane[1] + y / 2 * p->stride[1] + x;
        words_from_yuv(p->yuv, row + x, 1, u, u + 1, 2, count, words);
        break;
    case FV_NV21:
        u = p->plane[1] + y / 2 * p->stride[1] + x + 1;
        words_from_yuv(p->yuv, row + x, 1, u, u - 1, 2, count, words);
        break;
    case FV_I420:
        u = p->plane[1] + y / 2 * p->stride[1] + x / 2;
        words_from_yuv(p->yuv, row + x, 1, u, p->plane[2] + y / 2 * p->stride[2] + x / 2, 1, count, words);
        break;
    case FV_YUYV:
        row += 2 * x;
        words_from_yuv(p->yuv, row, 2, row + 1, row + 3, 4, count, words);
        break;
    case FV_UYVY:
        row += 2 * x;
        words_from_yuv(p->yuv, row + 1, 2, row, row + 2, 4, count, words);
        break;
    }
    if (count % 2)
        words[count - 1] = word_of(fv_stored_pixel(p, x + count - 1, y));
}

ALWAYS_INLINE uint8_t rounded(int sum, int shift)
{
    return (uint8_t)fv_clamp_u8((sum + (1 << (shift - 1))) >> shift);
}

static void blend_plainly(const uint8_t *const *lines, const int16_t *weights, int count, int shift,
                          size_t bytes, uint8_t *out)
{
    for (size_t at = 0; at < bytes; at += CHUNK) {
        const size_t length = FV_MIN(CHUNK, bytes - at);
        int32_t sums[CHUNK] = {0};
        for (int k = 0; k < count; k++)
            for (size_t i = 0; i < length; i++)
                sums[i] += weights[k] * lines[k][at + i];
        for (size_t i = 0; i < length; i++)
            out[at + i] = rounded(sums[i], shift);
    }
}

#ifdef FV_PORTABLE

static void store_words(const uint32_t *words, int count, uint8_t *out)
{
    for (int i = 0; i < count; i++)
        for (int shift = 0; shift < 24; shift += 8)
            *out++ = (uint8_t)(words[i] >> shift);
}

static void filter_line(const uint8_t *in, const fv_taps *taps, uint8_t *out)
{
    const int16_t *weight = taps->weights;
    for (int x = 0; x < taps->count; x++) {
        const uint8_t *pixel = in + (size_t)taps->first[x] * 3;
        fv_rgb sum = {0};
        for (int k = 0; k < taps->width; k++, pixel += 3, weight++)
            sum = fv_make_rgb(sum.r + *weight * pixel[0], sum.g + *weight * pixel[1],
                              sum.b + *weight * pixel[2]);
        *out++ = rounded(sum.r, taps->shift);
        *out++ = rounded(sum.g, taps->shift);
        *out++ = rounded(sum.b, taps->shift);
    }
}

static void filter(const uint8_t *const in[FV_LINE_GROUP], const fv_taps *taps,
                   uint8_t *const out[FV_LINE_GROUP])
{
    for (int i = 0; i < FV_LINE_GROUP; i++)
        filter_line(in[i], taps, out[i]);
}

#define blend blend_plainly

#else

static const int8_t DROP_FOURTH[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1};

ALWAYS_INLINE vbytes bload(const void *p)
{
    vbytes v;
    memcpy(&v, p, sizeof v);
    return v;
}

/* Two weights in every lane. */
ALWAYS_INLINE vint weight_pair(const int16_t *weights)
{
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return pair + (vint){0};
}

static void store_words(const uint32_t *words, int count, uint8_t *out)
{
    uint8_t *blocks[BLOCKS];
    int i = 0;
    for (; i + LANES <= count; i += LANES, out += 3 * LANES) {
        for_unrolled (int j = 0; j < BLOCKS; j++)
            blocks[j] = out + 12 * j;
        bscatter(blocks, 0, bshuffle(bload(words + i), DROP_FOURTH));
    }
    for (; i < count; i++, out += 3)
        memcpy(out, &words[i], 4);
}

/* Each 16-byte block of a vector works on a line of its own, and holds the sums of one pixel's three
 * channels. */
ALWAYS_INLINE void filter_blocks(const uint8_t *const *in, fv_taps taps, uint8_t *const *out)
{
    static const int8_t first_pair[16] = {0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1};
    static const int8_t second_pair[16] = {6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1};
    const vint half = (1 << (taps.shift - 1)) + (vint){0}, shift = taps.shift + (vint){0};
    const size_t width = taps.width;
    for (size_t x = 0; x < (size_t)taps.count; x += 4) {
        const int16_t *weights = (const int16_t *)taps.weights + x * width;
        vint sums[4] = {half, half, half, half};
        for (size_t k = 0; k < width; k += FV_TAP_GROUP) {
            for_unrolled (int i = 0; i < 4; i++) {
                const vbytes pixels = bgather(in, (taps.first[x + i] + k) * 3);
                sums[i] += bdot(bshuffle(pixels, first_pair), weight_pair(weights + i * width + k)) +
                           bdot(bshuffle(pixels, second_pair), weight_pair(weights + i * width + k + 2));
            }
        }
        const vbytes words = bnarrow(sums[0] >> shift, sums[1] >> shift, sums[2] >> shift, sums[3] >> shift);
        bscatter(out, 3 * x, bshuffle(words, DROP_FOURTH));
    }
}

static void filter(const uint8_t *const in[FV_LINE_GROUP], const fv_taps *taps,
                   uint8_t *const out[FV_LINE_GROUP])
{
    for (int line = 0; line < FV_LINE_GROUP; line += BLOCKS) {
        const uint8_t *from[BLOCKS]; /* copies, which the stores cannot alias */
        uint8_t *to[BLOCKS];
        for_unrolled (int i = 0; i < BLOCKS; i++) {
            from[i] = in[line + i];
            to[i] = out[line + i];
        }
        filter_blocks(from, *taps, to);
    }
}

static void blend(const uint8_t *const *lines, const int16_t *weights, int count, int shift, size_t bytes,
                  uint8_t *out)
{
    if (bytes < sizeof(vbytes)) {
        blend_plainly(lines, weights, count, shift, bytes, out);
        return;
    }
    const vint half = (1 << (shift - 1)) + (vint){0};
    const vbytes zero = {0};
    for (size_t next = 0; next < bytes; next += sizeof(vbytes)) {
        const size_t at = FV_MIN(next, bytes - sizeof(vbytes)); /* the last overlaps the one before */
        vint sums[4] = {half, half, half, half};
        for (int k = 0; k < count; k += 2) {
            const vbytes a = bload(lines[k] + at), b = bload(lines[k + 1] + at);
            const vbytes low = bzip_low(a, b), high = bzip_high(a, b);
            const vint pair = weight_pair(weights + k);
            sums[0] += bdot(bzip_low(low, zero), pair);
            sums[1] += bdot(bzip_high(low, zero), pair);
            sums[2] += bdot(bzip_low(high, zero), pair);
            sums[3] += bdot(bzip_high(high, zero), pair);
        }
        const vbytes result = bnarrow(sums[0] >> shift, sums[1] >> shift, sums[2] >> shift, sums[3] >> shift);
        memcpy(out + at, &result, sizeof result);
    }
}

#endif

static void convert(const fv_pixels *source, int y, fv_range pixels, uint8_t *out)
{
    for (int done = 0; done < pixels.count; done += CHUNK) {
        const int count = FV_MIN(CHUNK, pixels.count - done);
        uint32_t words[CHUNK] = {0};
        to_words(source, pixels.first + done, y, count, words);
        store_words(words, count, out + (size_t)done * 3);
    }
}

const fv_resize_kernel FV_FOR_ISA(fv_resize) = {convert, filter, blend};
