/* The one definition of how a row becomes INT8, for weights and inputs alike. Checkpoints store the result,
 * so it must never change.
 *
 * A few large columns would take up all of a row's 8 bits. So each group of 128 columns is first rotated: it
 * is multiplied by a Hadamard matrix, which spreads every column over the whole group. The matrix is not
 * normalised, so a product of two rotated rows is 128 times that of the originals. */
#ifndef FV_KERNELS_INT8_H
#define FV_KERNELS_INT8_H

#include <math.h>

#include "base/common.h"

enum {
    FV_INT8_MAX = 127,
    FV_INT8_GROUP = 128, /* columns that are rotated together */
};

/* Whether a column changes sign before the butterflies. Without that, they would gather a group's mean, which
 * is large after GELU, into its first column. These signs are a bent function of the low six bits, and spread
 * the mean evenly. */
FV_INLINE bool fv_int8_flips(int col)
{
    const int pairs = col & col >> 1;
    return (pairs ^ pairs >> 2 ^ pairs >> 4) & 1;
}

/* One stage of butterflies between neighbours. It moves the lowest bit of each index to the top. */
FV_INLINE void fv_int8_butterflies(const float *__restrict in, float *__restrict out)
{
    for (int i = 0; i < FV_INT8_GROUP / 2; i++) {
        out[i] = in[2 * i] + in[2 * i + 1];
        out[i + FV_INT8_GROUP / 2] = in[2 * i] - in[2 * i + 1];
    }
}

/* Rotates whole groups in place. After the changes of sign, that is Sylvester's matrix in its natural order:
 * for d = 1, 2, 4 and so on to 64, the columns i and i + d, where i lacks the bit d, go from (a, b) to
 * (a + b, a - b). */
FV_INLINE void fv_int8_rotate(float *row, int cols)
{
    float signs[FV_INT8_GROUP], other[FV_INT8_GROUP];
    for (int i = 0; i < FV_INT8_GROUP; i++)
        signs[i] = fv_int8_flips(i) ? -1 : 1;
    for (float *group = row; group < row + cols; group += FV_INT8_GROUP) {
        for (int i = 0; i < FV_INT8_GROUP; i++)
            other[i] = group[i] * signs[i];
        fv_int8_butterflies(other, group);
        for (int d = 2; d < FV_INT8_GROUP; d *= 4) {
            fv_int8_butterflies(group, other);
            fv_int8_butterflies(other, group);
        }
    }
}

/* What a rotated row is multiplied by, given its largest magnitude. The products are rounded to the nearest
 * integer, with ties to even, and the row's scale is largest / 127. A row too small for this becomes zeros.
 */
FV_INLINE float fv_int8_factor(float largest)
{
    return largest >= 0x1p-100f ? FV_INT8_MAX / largest : 0;
}

#endif
