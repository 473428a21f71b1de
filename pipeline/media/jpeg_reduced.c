#include "pipeline/media/jpeg_reduced.h"

#include <endian.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/jpeg/huffman.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/jpeg_scan.h"

/* A block gives at most 4 x 4 samples. It has at most 64 codes, of 31 bits with their values. */
enum { MAX_SIDE = 4, MAX_BLOCK_BYTES = 64 * 4, MAX_MCU_BLOCKS = 10 };

typedef float block_row __attribute__((vector_size(MAX_SIDE * sizeof(float))));
typedef int32_t level_row __attribute__((vector_size(MAX_SIDE * sizeof(int32_t))));

typedef struct component {
    /* By zigzag position: what a coefficient of 1 adds to each of the block's rows. */
    block_row weights[64][MAX_SIDE];
    fv_huffman_table codes[2]; /* DC, then AC; a copy, which one register reaches with all the rest */
    int across, down;          /* a block's samples */
    int x_shift, y_shift;      /* 1 where there is a sample for every other pixel */
    float dc;
    float *strip; /* the samples of a row of MCUs, around 0 */
    size_t stride;
} component;

/* A block's place in an MCU. */
typedef struct mcu_block {
    component *component;
    float *first; /* its samples, in the first MCU of a row */
    size_t step;  /* to those in the next */
} mcu_block;

/* `bits` has the next `count` bits at its top, and below them only what will be loaded again from `next`. */
typedef struct bit_buffer {
    const uint8_t *next;
    uint64_t bits;
    unsigned count;
} bit_buffer;

typedef struct reduced_decoder {
    component components[3];
    mcu_block blocks[MAX_MCU_BLOCKS];
    fv_jpeg_scan scan;
    bit_buffer buffer;
    const fv_subsequence *upcoming; /* the first of the next restart interval */
    const uint8_t *data, *interval_end;
} reduced_decoder;

/* ---- Blocks ---- */

/* Has no branch, which a processor could not predict. */
static inline void refill(bit_buffer *b)
{
    uint64_t word;
    memcpy(&word, b->next, sizeof word);
    b->bits |= be64toh(word) >> b->count;
    b->next += (63 - b->count) / 8;
    b->count |= 56;
}

/* The previous code has left enough bits to look this one up, so that need not wait for the refill. */
static inline fv_code next_code(bit_buffer *b, const fv_huffman_table *table)
{
    unsigned symbol = table->lookup[b->bits >> (64 - FV_LOOKUP_BITS)];
    if (__builtin_expect(!symbol, 0))
        symbol = fv_find_long_code(table, (int)(b->bits >> 48));
    refill(b);
    const unsigned length = symbol & 31, value_bits = symbol >> 5 & 15;
    const uint64_t following = b->bits << length;
    b->bits = following << value_bits;
    b->count -= length + value_bits;
    return (fv_code){(int)(symbol >> 9), (int)value_bits, (uint32_t)(following >> 32)};
}

/* fv_code_value, likewise without a branch. */
static inline float value_of(fv_code code)
{
    const int bits = (int)(code.following >> 1 >> (31 - code.value_bits));
    const int negative = (int)(code.following >> 31) - 1;
    return (float)(bits + (negative & (1 - (1 << code.value_bits))));
}

/* Writes `down` whole block_rows. What lies past the block's samples is overwritten by the next block. */
static inline __attribute__((always_inline)) bool sum_block(bit_buffer *b, component *c, int down, float *out)
{
    fv_code code = next_code(b, &c->codes[0]);
    if (code.advance != 1)
        return false;
    c->dc += value_of(code);
    block_row row0 = c->dc * c->weights[0][0], row1 = row0, row2 = row0, row3 = row0;
    ptrdiff_t k = 0;
    while (k < 63) {
        code = next_code(b, &c->codes[1]);
        if ((k += code.advance) > 63)
            break;
        const float value = value_of(code);
        row0 += value * c->weights[k][0];
        row1 += value * c->weights[k][1];
        row2 += value * c->weights[k][2];
        row3 += value * c->weights[k][3];
    }
    const size_t stride = c->stride;
    memcpy(out, &row0, sizeof row0);
    if (down > 1)
        memcpy(out + stride, &row1, sizeof row1);
    if (down > 2) {
        memcpy(out + 2 * stride, &row2, sizeof row2);
        memcpy(out + 3 * stride, &row3, sizeof row3);
    }
    return k == 63 || code.advance == FV_END_OF_BLOCK;
}

/* Each height has a copy of the loop, from which the compiler drops the rows that are not stored. */
static __attribute__((noinline)) bool decode_mcus(reduced_decoder *d, int column, int count)
{
    bit_buffer b = d->buffer;
    const mcu_block *blocks_end = d->blocks + d->scan.job.mcu_blocks;
    for (const int end = column + count; column < end; column++) {
        for (const mcu_block *block = d->blocks; block < blocks_end; block++) {
            component *c = block->component;
            float *out = block->first + (size_t)column * block->step;
            const bool sound = c->down == 1   ? sum_block(&b, c, 1, out)
                               : c->down == 2 ? sum_block(&b, c, 2, out)
                                              : sum_block(&b, c, MAX_SIDE, out);
            if (!sound || b.next - b.count / 8 > d->interval_end)
                return false;
        }
    }
    d->buffer = b;
    return true;
}

/* ---- Rows of MCUs ---- */

static void start_interval(reduced_decoder *d)
{
    const fv_subsequence *first = d->upcoming;
    while (d->upcoming->interval == first->interval)
        d->upcoming++;
    d->buffer = (bit_buffer){.next = d->data + first->start};
    refill(&d->buffer);
    d->interval_end = d->data + d->upcoming->start;
    for (size_t c = 0; c < FV_COUNT(d->components); c++)
        d->components[c].dc = 0;
}

static inline level_row to_levels(block_row samples)
{
    const level_row high = samples >= 255, within = (samples > 0) & ~high;
    return __builtin_convertvector((block_row)((level_row)samples & within), level_row) | (high & 255);
}

/* Rounded before they are converted, as in a full decoding: in flat areas, models notice the
 * difference. Halves are common there, and go up. A float of 1.5 * 2^23 has no bits for a fraction. */
static inline block_row samples_at(const component *c, int x, int y)
{
    const float *s = c->strip + (size_t)(y >> c->y_shift) * c->stride + (x >> c->x_shift);
    const block_row exact =
        c->x_shift ? (block_row){s[0], s[0], s[1], s[1]} : (block_row){s[0], s[1], s[2], s[3]};
    return exact + 0.001f + 0x1.8p23f - 0x1.8p23f;
}

static void put_row(const reduced_decoder *d, int y, int width, uint8_t *restrict out)
{
    const component *c = d->components;
    for (int x = 0; x < width; x += MAX_SIDE) {
        const block_row luma = samples_at(c, x, y) + 128.5f; /* so that dropping a fraction rounds */
        const int count = FV_MIN(width - x, MAX_SIDE);
        if (d->scan.job.components == 1) {
            const level_row grey = to_levels(luma);
            for (int i = 0; i < count; i++)
                *out++ = (uint8_t)grey[i];
            continue;
        }
        const block_row cb = samples_at(c + 1, x, y), cr = samples_at(c + 2, x, y);
        const level_row rgb = to_levels(luma + 1.402f * cr) |
                              to_levels(luma - 0.34414f * cb - 0.71414f * cr) << 8 |
                              to_levels(luma + 1.772f * cb) << 16;
        for (int i = 0; i < count; i++, out += 3)
            memcpy(out, &(uint32_t){htole32((uint32_t)rgb[i])}, 3);
    }
}

static bool decode_rows(reduced_decoder *d, const fv_picture_info *info, uint8_t *out)
{
    const fv_jpeg_job *job = &d->scan.job;
    const int interval = job->interval_blocks / job->mcu_blocks;
    const int rows = job->blocks_down[0] * d->components[0].down;
    for (int top = 0, left = 0; top < info->height; top += rows) {
        for (int column = 0, count; column < job->mcus_across; column += count, left -= count) {
            if (!left) {
                start_interval(d);
                left = interval;
            }
            count = FV_MIN(left, job->mcus_across - column);
            if (!decode_mcus(d, column, count))
                return false;
        }
        for (int y = 0; y < FV_MIN(rows, info->height - top); y++)
            put_row(d, y, info->width, out + (size_t)(top + y) * fv_picture_stride(info));
    }
    return true;
}

/* ---- Setting up ---- */

/* The means of a basis function of the DCT over each of `parts` equal parts of a block's side. */
static block_row basis_means(int frequency, int parts)
{
    block_row means = {0};
    const float scale = (frequency ? 0.5f : (float)M_SQRT1_2 / 2) * (float)parts / 8;
    for (int x = 0; x < 8; x++)
        means[x * parts / 8] += scale * cosf((float)((2 * x + 1) * frequency) * (float)M_PI / 16);
    return means;
}

/* A block of subsampled chroma covers more pixels, and so gives more samples, as far as it can. */
static bool open_component(reduced_decoder *d, int index, int halvings)
{
    const fv_jpeg_job *job = &d->scan.job;
    component *c = &d->components[index];
    const int across = (8 >> halvings) * job->blocks_across[0] / job->blocks_across[index];
    const int down = (8 >> halvings) * job->blocks_down[0] / job->blocks_down[index];
    c->x_shift = across > MAX_SIDE;
    c->y_shift = down > MAX_SIDE;
    c->across = across >> c->x_shift;
    c->down = down >> c->y_shift;
    memcpy(c->codes, d->scan.tables.huffman[index], sizeof c->codes);

    for (int k = 0; k < 64; k++) {
        const uint32_t place = d->scan.tables.zigzag[index][k] & 255,
                       step = d->scan.tables.zigzag[index][k] >> 8;
        const block_row x = basis_means((int)place % 8, c->across), y = basis_means((int)place / 8, c->down);
        for (int row = 0; row < MAX_SIDE; row++)
            c->weights[k][row] = (float)step * y[row] * x;
    }
    const size_t step = (size_t)job->blocks_across[index] * (size_t)c->across;
    c->stride = (size_t)job->mcus_across * step + MAX_SIDE;
    if (!(c->strip = calloc(c->stride * job->blocks_down[index] * (size_t)c->down, sizeof *c->strip)))
        return false;
    mcu_block *block = d->blocks + fv_jpeg_first_block(job, index);
    for (size_t y = 0; y < job->blocks_down[index]; y++)
        for (size_t x = 0; x < job->blocks_across[index]; x++)
            *block++ =
                (mcu_block){c, c->strip + y * (size_t)c->down * c->stride + x * (size_t)c->across, step};
    return true;
}

bool fv_jpeg_decode_reduced(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out)
{
    reduced_decoder d = {0};
    if (!fv_jpeg_scan_read(file, bytes, info, &d.scan))
        return false;
    /* Only between blocks is the place in the scan checked. */
    const size_t input_bytes = d.scan.input_bytes + MAX_BLOCK_BYTES;
    uint8_t *input = input_bytes <= fv_jpeg_reduced_scan_bytes(bytes) ? malloc(input_bytes) : NULL;
    bool sound = input;
    for (int c = 0; c < d.scan.job.components; c++)
        sound = sound && open_component(&d, c, info->halvings);
    if (sound) {
        fv_jpeg_scan_write(&d.scan, input);
        memset(input + d.scan.input_bytes, 0, MAX_BLOCK_BYTES);
        d.scan.job.input = input;
        d.upcoming = fv_jpeg_subsequences(&d.scan.job);
        d.data = input + fv_jpeg_scan_offset(&d.scan.job);
        sound = decode_rows(&d, info, out);
    }
    for (int c = 0; c < d.scan.job.components; c++)
        free(d.components[c].strip);
    free(input);
    return sound;
}
