#include "kernels/cpu/simd/functions.h"

void FV_FOR_ISA(fv_norm)(const fv_norm *norm, const float *in, float *out, int cols)
{
    const row_moments moments = measure_row(norm, in, cols);
    for (int col = 0; col < cols; col += LANES)
        vstore_some(out + col, vnormalise(norm, moments, in, col, cols - col), cols - col);
}
