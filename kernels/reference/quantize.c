/* Rounding to FP8, INT8 and NVFP4, and back. */
#include "kernels/int8.h"
#include "kernels/minifloat.h"
#include "kernels/reference/reference.h"

float fv_reference_largest(const float *values, int count)
{
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    return largest;
}

void fv_reference_round_fp8(float *row, int cols)
{
    const float scale = fv_reference_largest(row, cols) / FV_E4M3_MAX;
    for (int col = 0; scale > 0 && col < cols; col++)
        row[col] = fv_e4m3_value(fv_e4m3_code(row[col] / scale)) * scale;
}

void fv_reference_round_int8(float *row, int cols)
{
    const int padded = FV_ROUND_UP(cols, FV_INT8_GROUP);
    for (int col = cols; col < padded; col++)
        row[col] = 0;
    fv_int8_rotate(row, padded);
    const float largest = fv_reference_largest(row, padded), factor = fv_int8_factor(largest);
    for (int col = 0; col < padded; col++)
        row[col] = rintf(row[col] * factor) * (largest / FV_INT8_MAX);
}

void fv_reference_round_nvfp4(float *row, int cols, float amax)
{
    for (int first = 0; first < cols; first += FV_NVFP4_BLOCK) {
        const int count = FV_MIN(FV_NVFP4_BLOCK, cols - first);
        const float step = fv_nvfp4_step(fv_reference_largest(row + first, count), amax);
        for (int col = first; col < first + count; col++)
            row[col] = fv_nvfp4_round(row[col], step);
    }
}

void fv_reference_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *args)
{
    (void)s;
    for (int64_t row = 0; row < args->rows; row++) {
        for (int64_t col = 0; col < args->cols; col += FV_NVFP4_BLOCK) {
            const size_t at = (size_t)(row * args->cols + col) * fv_dtype_size(args->dtype);
            const int count = (int)FV_MIN(FV_NVFP4_BLOCK, args->cols - col);
            float block[FV_NVFP4_BLOCK];
            fv_to_floats(block, (const char *)args->in + at, args->dtype, count);
            fv_reference_round_nvfp4(block, count, *args->amax);
            fv_from_floats((char *)args->out + at, args->dtype, block, count);
        }
    }
}
