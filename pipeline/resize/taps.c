/* The order of the floating-point operations here is torch's, because it decides how weights round. */
#include "pipeline/resize/taps.h"

#include <math.h>
#include <string.h>

enum { MIN_SHIFT = 14, MAX_SHIFT = 22, WEIGHT_LIMIT = 1 << 15 };

static inline double triangle(double x)
{
    x = fabs(x);
    return x < 1 ? 1 - x : 0;
}

static inline double cubic(double x, double a)
{
    x = fabs(x);
    if (x < 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

static inline double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static inline double lanczos(double x)
{
    return fabs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
}

/* ---- Antialiasing: the filter widens as the picture shrinks, and is cut off at the edges ---- */

/* Each curve's value is its radius, in pixels. */
typedef enum curve { TRIANGLE = 1, CUBIC = 2, LANCZOS = 3 } curve;

static const curve CURVES[] = {
    [FV_FILTER_BILINEAR] = TRIANGLE, [FV_FILTER_FLOAT_BILINEAR] = TRIANGLE,
    [FV_FILTER_BICUBIC] = CUBIC,     [FV_FILTER_FLOAT_BICUBIC] = CUBIC,
    [FV_FILTER_LANCZOS] = LANCZOS,   [FV_FILTER_FLOAT_LANCZOS] = LANCZOS,
};

typedef struct resampler {
    curve curve;
    int source;
    double origin, scale, support, step;
} resampler;

/* The inputs of one output. */
typedef struct footprint {
    int first, count;
    double centre;
} footprint;

static resampler resampler_for(const fv_axis *axis, fv_filter filter)
{
    const double overhang = axis->overhang, origin = FV_MAX(-overhang, 0);
    const double scale = (axis->source - fabs(overhang)) / axis->resized, stretch = FV_MAX(scale, 1);
    return (resampler){CURVES[filter], axis->source, origin, scale, CURVES[filter] * stretch, 1 / stretch};
}

static inline footprint footprint_of(const resampler *r, int output)
{
    const double centre = r->origin + r->scale * (output + 0.5);
    const int64_t first = FV_MAX((int64_t)(centre - r->support + 0.5), 0);
    const int64_t end = FV_MIN((int64_t)(centre + r->support + 0.5), r->source);
    return (footprint){(int)first, (int)(end - first), centre};
}

static inline double raw_weight(const resampler *r, const footprint *w, int k)
{
    const double x = (w->first + k - w->centre + 0.5) * r->step;
    return r->curve == CUBIC ? cubic(x, -0.5) : r->curve == TRIANGLE ? triangle(x) : lanczos(x);
}

static inline double total_weight(const resampler *r, const footprint *w)
{
    double total = 0;
    for (int k = 0; k < w->count; k++)
        total += raw_weight(r, w, k);
    return total;
}

static int widest_footprint(const fv_axis *axis, fv_filter filter)
{
    if (axis->source == axis->resized)
        return 1;
    const resampler r = resampler_for(axis, filter);
    int widest = 1;
    for (int i = 0; i < axis->count - axis->padding; i++) {
        const int count = footprint_of(&r, axis->crop + i).count;
        widest = FV_MAX(widest, count);
    }
    return widest;
}

/* ---- Room in the staging ---- */

static size_t taps_size(int count, int width, size_t weight_bytes)
{
    return fv_staging_size((size_t)count * sizeof(int32_t)) +
           fv_staging_size((size_t)count * (size_t)width * weight_bytes);
}

/* Taps with every weight zero, and where the host writes them. */
typedef struct blank_taps {
    fv_taps taps;
    int32_t *first;
    void *weights;
} blank_taps;

static blank_taps take_taps(int count, int width, size_t weight_bytes, fv_staging *staging)
{
    const size_t bytes = (size_t)count * (size_t)width * weight_bytes;
    const fv_staged first = fv_staging_take(staging, (size_t)count * sizeof(int32_t));
    const fv_staged weights = fv_staging_take(staging, bytes);
    memset(weights.host, 0, bytes);
    return (blank_taps){{count, width, first.device, weights.device, 0}, first.host, weights.host};
}

/* ---- Pixels ---- */

/* Returns the most fractional bits with which every weight fits in an int16_t. As in torch, that includes the
 * outputs that a crop drops. No weight reaches 2, so the search ends at the first weight of 1 or more. An
 * enlargement has one at its first output, so even a very long, thin picture is quick. */
static int fixed_point_shift(const resampler *r, int resized)
{
    int shift = MAX_SHIFT;
    for (int i = 0; i < resized && shift > MIN_SHIFT; i++) {
        const footprint w = footprint_of(r, i);
        double total = 0, peak = 0;
        for (int k = 0; k < w.count; k++) {
            const double weight = raw_weight(r, &w, k);
            total += weight;
            peak = FV_MAX(peak, weight);
        }
        while ((int)(0.5 + peak / total * (1 << shift)) >= WEIGHT_LIMIT)
            shift--;
    }
    return shift;
}

size_t fv_pixel_taps_size(const fv_axis *axis, fv_filter filter)
{
    return taps_size(axis->count, widest_footprint(axis, filter),
                     fv_filter_is_float(filter) ? sizeof(float) : sizeof(int16_t));
}

fv_taps fv_pixel_taps(const fv_axis *axis, fv_filter filter, fv_staging *staging)
{
    const resampler r = resampler_for(axis, filter);
    const bool floats = fv_filter_is_float(filter);
    const int width = widest_footprint(axis, filter),
              shift = floats ? 0 : fixed_point_shift(&r, axis->resized);
    blank_taps blank = take_taps(axis->count, width, floats ? sizeof(float) : sizeof(int16_t), staging);

    const int kept = axis->count - axis->padding;
    for (int i = 0; i < kept; i++) {
        const int at = axis->crop + i;
        const footprint w =
            axis->source == axis->resized ? (footprint){at, 1, at + 0.5} : footprint_of(&r, at);
        const double total = total_weight(&r, &w);
        blank.first[i] = FV_MIN(w.first, axis->source - width);
        const size_t start = (size_t)i * (size_t)width + (size_t)(w.first - blank.first[i]);
        for (int k = 0; k < w.count; k++) {
            const double scaled = raw_weight(&r, &w, k) / total * (1 << shift);
            if (floats)
                ((float *)blank.weights)[start + (size_t)k] = (float)scaled;
            else
                ((int16_t *)blank.weights)[start + (size_t)k] = (int16_t)(scaled + copysign(0.5, scaled));
        }
    }
    for (int i = kept; i < axis->count; i++)
        blank.first[i] = blank.first[kept - 1];
    blank.taps.shift = shift;
    return blank.taps;
}

/* ---- Position tables ---- */

/* With antialiasing, a table is resized as a picture of floats is. */
static bool as_picture(fv_table_filter filter, fv_filter *picture_filter)
{
    *picture_filter =
        filter == FV_TABLE_BICUBIC_ANTIALIASED ? FV_FILTER_FLOAT_BICUBIC : FV_FILTER_FLOAT_BILINEAR;
    return filter == FV_TABLE_BICUBIC_ANTIALIASED || filter == FV_TABLE_BILINEAR_ANTIALIASED;
}

static int table_width(int source, int count, fv_table_filter filter)
{
    return source == count ? 1 : FV_MIN(filter == FV_TABLE_BICUBIC ? 4 : 2, source);
}

/* Fills one output's weights, and returns its first input. Inputs beyond an edge take the edge's value. */
static int interpolated_row(int source, int count, int width, bool bicubic, int output, float *weights)
{
    const float at = bicubic ? (float)source / (float)count * ((float)output + 0.5f) - 0.5f
                             : (float)output * (float)(source - 1) / (float)FV_MAX(count - 1, 1);
    const int reach = bicubic ? 2 : 1, lowest = (int)floorf(at) - reach + 1;
    const int first = FV_CLAMP(lowest, 0, source - width);
    for (int j = lowest; j < lowest + 2 * reach; j++) {
        const double x = (double)at - j;
        weights[FV_CLAMP(j, 0, source - 1) - first] += (float)(bicubic ? cubic(x, -0.75) : triangle(x));
    }
    return first;
}

size_t fv_table_taps_size(int source, int count, fv_table_filter filter)
{
    fv_filter picture_filter;
    if (as_picture(filter, &picture_filter))
        return fv_pixel_taps_size(&(fv_axis){source, count, 0, count, 0, 0}, picture_filter);
    return taps_size(count, table_width(source, count, filter), sizeof(float));
}

fv_taps fv_table_taps(int source, int count, fv_table_filter filter, fv_staging *staging)
{
    fv_filter picture_filter;
    if (as_picture(filter, &picture_filter))
        return fv_pixel_taps(&(fv_axis){source, count, 0, count, 0, 0}, picture_filter, staging);

    const int width = table_width(source, count, filter);
    const blank_taps blank = take_taps(count, width, sizeof(float), staging);
    for (int i = 0; i < count; i++) {
        float *weights = (float *)blank.weights + (size_t)i * (size_t)width;
        if (source == count) {
            blank.first[i] = i;
            weights[0] = 1;
        } else {
            blank.first[i] = interpolated_row(source, count, width, filter == FV_TABLE_BICUBIC, i, weights);
        }
    }
    return blank.taps;
}
