#include <stdlib.h>

#include "kernels/reference/reference.h"

static uint8_t rounded(int sum, int shift)
{
    return (uint8_t)fv_clamp_u8((sum + (1 << (shift - 1))) >> shift);
}

static void resize_across(const fv_pixels *source, const fv_taps *taps, uint8_t *out)
{
    for (int y = 0; y < fv_upright_height(source); y++) {
        for (int x = 0; x < taps->count; x++) {
            const int16_t *weights = (const int16_t *)taps->weights + (size_t)x * taps->width;
            fv_rgb sum = {0};
            for (int k = 0; k < taps->width; k++) {
                const fv_rgb pixel = fv_upright_pixel(source, taps->first[x] + k, y);
                sum.r += weights[k] * pixel.r;
                sum.g += weights[k] * pixel.g;
                sum.b += weights[k] * pixel.b;
            }
            *out++ = rounded(sum.r, taps->shift);
            *out++ = rounded(sum.g, taps->shift);
            *out++ = rounded(sum.b, taps->shift);
        }
    }
}

static void resize_down(const uint8_t *in, size_t row_bytes, const fv_taps *taps, uint8_t *out)
{
    for (int y = 0; y < taps->count; y++) {
        const int16_t *weights = (const int16_t *)taps->weights + (size_t)y * taps->width;
        for (size_t i = 0; i < row_bytes; i++) {
            int sum = 0;
            for (int k = 0; k < taps->width; k++)
                sum += weights[k] * in[(taps->first[y] + k) * row_bytes + i];
            *out++ = rounded(sum, taps->shift);
        }
    }
}

static void resize_floats_across(const fv_pixels *source, const fv_taps *taps, float *out)
{
    for (int y = 0; y < fv_upright_height(source); y++) {
        for (int x = 0; x < taps->count; x++) {
            const float *weights = (const float *)taps->weights + (size_t)x * taps->width;
            double sums[3] = {0};
            for (int k = 0; k < taps->width; k++) {
                const fv_rgb pixel = fv_upright_pixel(source, taps->first[x] + k, y);
                sums[0] += (double)weights[k] * pixel.r;
                sums[1] += (double)weights[k] * pixel.g;
                sums[2] += (double)weights[k] * pixel.b;
            }
            for (int c = 0; c < 3; c++)
                *out++ = (float)sums[c];
        }
    }
}

static void resize_floats_down(const float *in, size_t cols, const fv_taps *taps, float *out)
{
    for (int y = 0; y < taps->count; y++) {
        const float *weights = (const float *)taps->weights + (size_t)y * taps->width;
        for (size_t i = 0; i < cols; i++) {
            double sum = 0;
            for (int k = 0; k < taps->width; k++)
                sum += (double)weights[k] * in[(taps->first[y] + k) * cols + i];
            *out++ = (float)sum;
        }
    }
}

void fv_reference_resize(fv_stream *s, const fv_resize_job *jobs, int count)
{
    for (const fv_resize_job *job = jobs; job < jobs + count; job++) {
        const size_t cols = (size_t)job->x.count * 3;
        void *across = calloc(fv_upright_height(&job->source), cols * (job->floats ? sizeof(float) : 1));
        if (!across) {
            fv_host_of(s)->out_of_memory = true;
            return;
        }
        if (job->floats) {
            resize_floats_across(&job->source, &job->x, across);
            resize_floats_down(across, cols, &job->y, (float *)job->out);
        } else {
            resize_across(&job->source, &job->x, across);
            resize_down(across, cols, &job->y, job->out);
        }
        free(across);
    }
}
