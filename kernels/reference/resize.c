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

static void resize_floats_down(const fv_pixels *source, fv_stored_axis down, float *out)
{
    for (int line = 0; line < down.taps->count; line++) {
        for (int x = 0; x < source->width; x++, out += 3) {
            for (int k = 0; k < down.taps->width; k++) {
                const float weight = fv_stored_weight(&down, line, k);
                const fv_rgb pixel = fv_stored_pixel(source, x, fv_first_stored(&down, line) + k);
                out[0] += weight * (float)pixel.r;
                out[1] += weight * (float)pixel.g;
                out[2] += weight * (float)pixel.b;
            }
        }
    }
}

static void resize_floats_along(const float *line, fv_stored_axis along, float *out)
{
    for (int x = 0; x < along.taps->count; x++) {
        const float *pixels = line + (size_t)fv_first_stored(&along, x) * 3;
        for (int c = 0; c < 3; c++) {
            float sum = 0;
            for (int k = 0; k < along.taps->width; k++)
                sum += fv_stored_weight(&along, x, k) * pixels[3 * k + c];
            out[x * along.step + c] = sum;
        }
    }
}

/* These two return false if memory ran out. */
static bool resize_floats(const fv_resize_job *job)
{
    const fv_stored_axis down = fv_axis_down(job);
    const size_t cols = (size_t)job->source.width * 3;
    float *lines = calloc(down.taps->count, cols * sizeof *lines);
    if (!lines)
        return false;
    resize_floats_down(&job->source, down, lines);
    for (int line = 0; line < down.taps->count; line++)
        resize_floats_along(lines + line * cols, fv_axis_along(job), (float *)job->out + line * down.step);
    free(lines);
    return true;
}

static bool resize_bytes(const fv_resize_job *job)
{
    const size_t cols = (size_t)job->x.count * 3;
    uint8_t *across = calloc(fv_upright_height(&job->source), cols);
    if (!across)
        return false;
    resize_across(&job->source, &job->x, across);
    resize_down(across, cols, &job->y, job->out);
    free(across);
    return true;
}

void fv_reference_resize(fv_stream *s, const fv_resize_job *jobs, int count)
{
    for (const fv_resize_job *job = jobs; job < jobs + count; job++)
        if (!(job->floats ? resize_floats : resize_bytes)(job))
            fv_host_of(s)->out_of_memory = true;
}
