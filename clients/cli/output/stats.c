#include "clients/cli/output/stats.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

void fv_times_add(fv_times *times, double ms)
{
    const double place = ms > 1e-3 ? log2(ms * 1e3) * FV_BUCKETS_PER_OCTAVE : 0;
    times->buckets[(size_t)fmin(place, FV_BUCKETS_PER_OCTAVE * FV_OCTAVES - 1)]++;
    times->min = times->count++ ? fmin(times->min, ms) : ms;
    times->max = fmax(times->max, ms);
    times->sum += ms;
}

double fv_times_percentile(const fv_times *times, double fraction)
{
    assert(times->count);
    const int64_t rank = (int64_t)ceil(fraction * (double)times->count - 1e-9);
    if (rank >= times->count)
        return times->max;
    size_t bucket = 0;
    for (int64_t seen = times->buckets[0]; seen < rank;)
        seen += times->buckets[++bucket];
    const double middle = bucket ? exp2(((double)bucket + 0.5) / FV_BUCKETS_PER_OCTAVE) / 1e3 : 0;
    return FV_CLAMP(middle, times->min, times->max);
}

static int ascending(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double fv_sort_for_median(double *values, size_t count)
{
    assert(count);
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}
