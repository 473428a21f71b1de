/* Exponentials, activations and row statistics, good to about one part in 10^7. NaN in gives NaN out. */
#ifndef FV_KERNELS_CPU_SIMD_FUNCTIONS_H
#define FV_KERNELS_CPU_SIMD_FUNCTIONS_H

#include <math.h>

#include "kernels/cpu/simd/vector.h"

#define LOG2_E 1.44269504f

/* Arguments of exp2 are clamped to this. 2^-80 is too small to matter in a sum, yet far from the subnormal
 * numbers, which are slow. */
#define EXPONENT_LIMIT 80.0f

/* The highest power's coefficient comes first. */
ALWAYS_INLINE vfloat vpolynomial(vfloat x, const float *coefficients, int count)
{
    vfloat y = vsplat(coefficients[0]);
    for_unrolled (int i = 1; i < count; i++)
        y = vfma(y, x, vsplat(coefficients[i]));
    return y;
}

/* 2^x, for x within the limit. The coefficients minimise the largest relative error on [0, 1]. */
ALWAYS_INLINE vfloat vexp2(vfloat x)
{
    static const float fit[] = {0.00187757882f, 0.00898934228f, 0.0558263084f,
                                0.240153624f,   0.693153071f,   0.999999925f};
    return vscale(vpolynomial(vfraction(x), fit, FV_COUNT(fit)), x);
}

/* 2^x, for any x up to the limit. */
ALWAYS_INLINE vfloat vexp2_falling(vfloat x)
{
    return vexp2(vmax(vsplat(-EXPONENT_LIMIT), x));
}

/* x / (1 + 2^power) */
ALWAYS_INLINE vfloat vgate(vfloat x, vfloat power)
{
    return x / (1 + vexp2_falling(vmin(vsplat(EXPONENT_LIMIT), power)));
}

/* GELU is max(x, 0) - |x| Phi(-|x|). The polynomial is log2 Phi(-a) on [0, 6], fitted to minimise the largest
 * error of the whole expression. That needs no division and no branches. */
ALWAYS_INLINE vfloat vgelu_erf(vfloat x)
{
    static const float fit[] = {6.11962825e-06f, -3.24826689e-05f, -0.000494691843f, 0.00750824516f,
                                -0.0527846509f,  -0.459120315f,    -1.15111496f,     -0.999999822f};
    const vfloat a = vmin(vsplat(6), vabs(x));
    return vfma(-a, vexp2(vpolynomial(a, fit, FV_COUNT(fit))), vmax(vsplat(0), x));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u). */
ALWAYS_INLINE vfloat vgelu_tanh(vfloat x)
{
    const float linear = -2 * 0.797884561f * LOG2_E, cubic = linear * 0.044715f;
    return vgate(x, x * vfma(x * x, vsplat(cubic), vsplat(linear)));
}

ALWAYS_INLINE vfloat vgelu_quick(vfloat x)
{
    return vgate(x, x * (-1.702f * LOG2_E));
}

ALWAYS_INLINE vfloat vsilu(vfloat x)
{
    return vgate(x, x * -LOG2_E);
}

typedef struct row_moments {
    float mean, inverse_deviation;
} row_moments;

/* The sum of a row's differences from `centre`, or of their squares. */
ALWAYS_INLINE float sum_about(const float *row, int cols, float centre, bool squared)
{
    enum { CHAINS = 4 };
    vfloat sums[CHAINS] = {0};
    float centres[LANES];
    vstore(centres, vsplat(centre));
    int col = 0;
    for (; col + CHAINS * LANES <= cols; col += CHAINS * LANES) {
        for_unrolled (int i = 0; i < CHAINS; i++) {
            const vfloat x = vload(row + col + i * LANES) - centre;
            sums[i] = squared ? vfma(x, x, sums[i]) : sums[i] + x;
        }
    }
    for (; col < cols; col += LANES) {
        const vfloat x = vload_some(row + col, cols - col) - vload_some(centres, cols - col);
        sums[0] = squared ? vfma(x, x, sums[0]) : sums[0] + x;
    }
    return vsum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static inline row_moments measure_row(const fv_norm *norm, const float *row, int cols)
{
    const float mean = norm->kind == FV_NORM_LAYER ? sum_about(row, cols, 0, false) / (float)cols : 0;
    return (row_moments){mean, 1 / sqrtf(sum_about(row, cols, mean, true) / (float)cols + norm->epsilon)};
}

/* Normalises the vector at `col`. The row has `count` columns left, which may be fewer than a vector holds.
 */
ALWAYS_INLINE vfloat vnormalise(const fv_norm *norm, row_moments m, const float *row, int col, int count)
{
    const vfloat x = (vload_some(row + col, count) - m.mean) * m.inverse_deviation;
    return vfma(x, vload_some(norm->gain + col, count),
                norm->bias ? vload_some(norm->bias + col, count) : vsplat(0));
}

/* The same for a layer's input, which may have no norm. Lanes past the row's end are zero. */
ALWAYS_INLINE vfloat input_vector(const fv_norm *norm, row_moments m, const float *row, int col, int count)
{
    return norm->kind == FV_NORM_NONE ? vload_some(row + col, count) : vnormalise(norm, m, row, col, count);
}

#endif
