#include <math.h>
#include <string.h>

#include "kernels/reference/reference.h"

void fv_reference_norm_row(const fv_norm *norm, const float *in, float *out, int cols)
{
    if (norm->kind == FV_NORM_NONE) {
        memmove(out, in, (size_t)cols * sizeof *out);
        return;
    }
    double mean = 0, variance = 0;
    if (norm->kind == FV_NORM_LAYER)
        for (int i = 0; i < cols; i++)
            mean += (double)in[i] / cols;
    for (int i = 0; i < cols; i++)
        variance += (in[i] - mean) * (in[i] - mean) / cols;
    const double deviation = sqrt(variance + norm->epsilon);
    for (int i = 0; i < cols; i++)
        out[i] = (float)((in[i] - mean) / deviation * norm->gain[i] + (norm->bias ? norm->bias[i] : 0));
}

void fv_reference_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    (void)s;
    for (int row = 0; row < in->rows; row++)
        fv_reference_norm_row(norm, fv_row(in, row), fv_row(out, row), in->cols);
}
