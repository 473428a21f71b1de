/* Turns rows of a layer's input into INT8, with the results of int8.h. */
#ifndef FV_KERNELS_CPU_SIMD_INT8_INPUTS_H
#define FV_KERNELS_CPU_SIMD_INT8_INPUTS_H

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/int8.h"

enum {
    GROUP_VECTORS = FV_INT8_GROUP / LANES,
    GROUP_BITS = __builtin_ctz(FV_INT8_GROUP), /* a stage of butterflies for each */
    LANE_BITS = __builtin_ctz(LANES),
};

/* -1 in the lanes whose lowest bit is set, and 1 in the others. */
ALWAYS_INLINE vfloat signs_of(vint bits)
{
    return (vfloat)((vunsigned)bits << 31 | (vunsigned)vsplat(1));
}

/* fv_int8_flips, in a form that folds to a constant. */
ALWAYS_INLINE vfloat flipping_signs(int first_col)
{
    const vint cols = vlanes() + first_col, pairs = cols & cols >> 1;
    return signs_of(pairs ^ pairs >> 2 ^ pairs >> 4);
}

ALWAYS_INLINE void rotate_group(vfloat x[GROUP_VECTORS])
{
    for_unrolled (int i = 0; i < GROUP_VECTORS; i++) {
        x[i] *= flipping_signs(i * LANES);
        for_unrolled (int stage = 0; stage < LANE_BITS; stage++)
            x[i] = vfma(x[i], signs_of(vlanes() >> stage), vexchange(x[i], 1 << stage));
    }
    for_unrolled (int stage = 0; stage < GROUP_BITS - LANE_BITS; stage++) {
        for_unrolled (int i = 0; i < GROUP_VECTORS; i++) {
            const int other = i | 1 << stage;
            const vfloat a = x[i], b = x[other];
            if (other != i) {
                x[i] = a + b;
                x[other] = a - b;
            }
        }
    }
}

/* Writes the row normalised, padded and rotated, and prefetches the row that starts `later` floats further
 * on. Returns the largest magnitude, or NaN if any is not finite. */
static float rotate_row(const fv_cpu_layer *layer, const float *row, size_t later, float *rotated)
{
    const fv_norm norm = layer->norm; /* a copy, which the stores cannot alias */
    const int end = layer->inputs;
    const row_moments moments = norm.kind == FV_NORM_NONE ? (row_moments){0} : measure_row(&norm, row, end);
    vfloat largest[2] = {0}, poison = {0};
    for (int col = 0; col < end; col += FV_INT8_GROUP) {
        vfloat x[GROUP_VECTORS];
        for (size_t at = 0; at < FV_INT8_GROUP * sizeof *row; at += LINE)
            fetch((uintptr_t)row + (later + col) * sizeof *row + at);
        if (col + FV_INT8_GROUP <= end) {
            for_unrolled (int i = 0; i < GROUP_VECTORS; i++)
                x[i] = input_vector(&norm, moments, row, col + i * LANES, LANES);
        } else {
            for_unrolled (int i = 0; i < GROUP_VECTORS; i++) {
                const int at = col + i * LANES;
                x[i] = at < end ? input_vector(&norm, moments, row, at, end - at) : vsplat(0);
            }
        }
        rotate_group(x);
        poison += x[0] * 0; /* a NaN or an infinity has spread over its whole group */
        for_unrolled (int i = 0; i < GROUP_VECTORS; i++) {
            largest[i % 2] = vmax(largest[i % 2], vabs(x[i]));
            vstore(rotated + col + i * LANES, x[i]);
        }
    }
    vfloat all = vmax(largest[0], largest[1]);
    for_unrolled (int stage = 0; stage < LANE_BITS; stage++)
        all = vmax(all, vexchange(all, 1 << stage));
    return all[0] + poison[0];
}

/* `codes` is the row's first line in its tile. */
ALWAYS_INLINE void round_row(const float *rotated, int depth, float factor, int offset, uint8_t *codes)
{
    const float magic = 0x1.8p23f + (float)offset; /* adding it rounds, and leaves the code in the low bits */
    for (int col = 0; col < depth; col += LINE, codes += GEMM_ROWS * LINE) {
        for_unrolled (int i = 0; i < LINE; i += LANES)
            vstore_u8(codes + i, (vunsigned)(vload(rotated + col + i) * factor + magic));
    }
}

/* The rows that complete the last tile keep whatever they held, since their sums are never written. */
static void quantize(const fv_gemm_call *call, fv_range rows, fv_gemm_scratch *scratch)
{
    const fv_cpu_layer *layer = call->layer;
    const fv_matrix *in = &call->args->in;
    for (int row = rows.first; row < rows.first + rows.count; row++) {
        const float largest = rotate_row(layer, fv_row(in, row), 2 * in->stride, scratch->rotated);
        const size_t within = row % GEMM_ROWS;
        round_row(scratch->rotated, layer->depth, fv_int8_factor(largest), layer->kernel->input_offset,
                  call->quantized->codes + (row - within) * layer->depth + within * LINE);
        call->quantized->scales[row] = largest / FV_INT8_MAX;
    }
}

#endif
