/* Percentiles of measurements. */
#ifndef FV_CLI_STATS_H
#define FV_CLI_STATS_H

#include "base/common.h"

enum { FV_BUCKETS_PER_OCTAVE = 256, FV_OCTAVES = 36 };

/* A histogram of any number of times, from a microsecond to a day, each kept to within 0.14%. Start from
 * zero. */
typedef struct fv_times {
    int64_t count;
    double min, max, sum;
    int64_t buckets[FV_BUCKETS_PER_OCTAVE * FV_OCTAVES];
} fv_times;

void fv_times_add(fv_times *times, double ms);
/* The least time that `fraction` of the measurements do not exceed. There must be at least one. */
double fv_times_percentile(const fv_times *times, double fraction);

/* Sorts `values`, of which there is at least one, and returns their median. */
double fv_sort_for_median(double *values, size_t count);

#endif
