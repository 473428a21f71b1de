/* What one thread does with one block: the last step of kernels/ops/jpeg.h.
 *
 * The inverse DCT is Loeffler, Ligtenberg and Moschytz's, with the precision and rounding of libjpeg's
 * "islow". Its SIMD versions hold sums of two values in 16 bits and saturate where its C version wraps. They
 * agree within the limits below, which no encoder of a real picture reaches. */
#ifndef FV_KERNELS_JPEG_BLOCK_H
#define FV_KERNELS_JPEG_BLOCK_H

#include "kernels/jpeg/huffman.h"

enum { FV_IDCT_INPUT_LIMIT = 1 << 13, FV_IDCT_OUTPUT_LIMIT = 1 << 9 };

/* On a GPU these lie side by side in shared memory. The padding puts neighbours' rows in different banks. */
typedef struct __attribute__((aligned(16))) fv_coefficients {
    int16_t at[64], padding[8];
} fv_coefficients;

/* For a `limit` that is a power of two: 0 if -limit <= value < limit. */
FV_INLINE unsigned fv_excess(int value, int limit)
{
    return ((unsigned)value + limit) & -(2U * limit);
}

FV_INLINE bool fv_read_block(const fv_jpeg_job *job, const fv_jpeg_tables *tables, int component,
                             fv_block_start start, fv_coefficients *out)
{
    const uint32_t *zigzag = tables->zigzag[component];
    const int dc = start.dc * (int)(zigzag[0] >> 8);
    unsigned excess = fv_excess(dc, FV_IDCT_INPUT_LIMIT);
    FV_UNROLL
    for (int i = 0; i < 64; i++)
        out->at[i] = 0;
    out->at[0] = (int16_t)dc;

    fv_bit_reader reader = fv_read_from(job, start.bit);
    for (int k = 0; k < 63;) {
        const fv_code code = fv_read_code(&reader, &tables->huffman[component][1]);
        k += code.advance;
        if (!code.value_bits)
            continue;
        const uint32_t place = zigzag[k % 64];
        const int value = fv_code_value(code) * (int)(place >> 8);
        excess |= fv_excess(value, FV_IDCT_INPUT_LIMIT) | k / 64;
        out->at[place & 63] = (int16_t)value;
    }
    return !excess;
}

/* Transforms eight values, `step` apart, in place. The constants are cosines times the root of 2, and their
 * sums, in 13 bits of fraction. */
FV_INLINE void fv_idct_line(int *v, size_t step, int shift)
{
    const int v0 = v[0], v1 = v[step], v2 = v[2 * step], v3 = v[3 * step];
    const int v4 = v[4 * step], v5 = v[5 * step], v6 = v[6 * step], v7 = v[7 * step];

    const int rounding = 1 << (shift - 1), sum = (v0 + v4) * 8192 + rounding;
    const int difference = (v0 - v4) * 8192 + rounding;
    const int outer = v2 * 10703 + v6 * 4433, inner = v2 * 4433 - v6 * 10704;
    const int even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};

    const int common = (v1 + v3 + v5 + v7) * 9633;
    const int v37 = common - (v3 + v7) * 16069, v15 = common - (v1 + v5) * 3196;
    const int v17 = (v1 + v7) * -7373, v35 = (v3 + v5) * -20995;
    const int odd[4] = {v1 * 12299 + v17 + v15, v3 * 25172 + v35 + v37, v5 * 16819 + v35 + v15,
                        v7 * 2446 + v17 + v37};
    FV_UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i * step] = (even[i] + odd[i]) >> shift;
        v[(7 - i) * step] = (even[i] - odd[i]) >> shift;
    }
}

/* `out` and `stride` are multiples of 8. */
FV_INLINE bool fv_idct(const fv_coefficients *in, uint8_t *out, size_t stride)
{
    int v[64];
    unsigned excess = 0;
    FV_UNROLL
    for (int i = 0; i < 64; i++)
        v[i] = in->at[i];
    FV_UNROLL
    for (int x = 0; x < 8; x++)
        fv_idct_line(v + x, 8, 11); /* two bits of fraction remain */
    FV_UNROLL
    for (int i = 0; i < 64; i++)
        excess |= fv_excess(v[i], FV_IDCT_INPUT_LIMIT);
    if (excess)
        return false;

    FV_UNROLL
    for (size_t y = 0; y < 8; y++) {
        int *row = v + 8 * y;
        uint64_t samples = 0;
        fv_idct_line(row, 1, 18);
        FV_UNROLL
        for (int x = 0; x < 8; x++) {
            excess |= fv_excess(row[x], FV_IDCT_OUTPUT_LIMIT);
            samples |= (uint64_t)fv_clamp_u8(row[x] + 128) << 8 * x;
        }
        *(uint64_t *)(out + y * stride) = samples;
    }
    return !excess;
}

FV_INLINE int fv_wanted_blocks(const fv_jpeg_job *job)
{
    return job->wanted.width * job->wanted.height * job->mcu_blocks;
}

/* The wanted blocks are numbered plane by plane in raster order, so that neighbouring threads write
 * neighbouring samples. The index must be complete. */
FV_INLINE bool fv_transform_block(const fv_jpeg_job *job, const fv_jpeg_tables *tables, int number,
                                  fv_coefficients *room)
{
    const int mcus = job->wanted.width * job->wanted.height;
    const int component = (int)(job->block_components >> 2 * (number / mcus) & 3);
    const int across = job->blocks_across[component], down = job->blocks_down[component];
    const int first = fv_jpeg_first_block(job, component), in_plane = number - first * mcus;
    const int x = job->wanted.x * across + in_plane % (job->wanted.width * across);
    const int y = job->wanted.y * down + in_plane / (job->wanted.width * across);
    const int mcu = y / down * job->mcus_across + x / across, in_mcu = first + y % down * across + x % across;

    const size_t stride = fv_jpeg_stride(job, component);
    return fv_read_block(job, tables, component, fv_jpeg_index(job)[mcu * job->mcu_blocks + in_mcu], room) &&
           fv_idct(room, fv_jpeg_plane(job, component) + (y * stride + x) * 8, stride);
}

#endif
