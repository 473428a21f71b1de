/* Line charts as inline SVG, styled by the page's classes. */
#ifndef FV_CLI_CHART_H
#define FV_CLI_CHART_H

#include <stdio.h>

#include <jansson.h>

#include "base/common.h"

typedef struct fv_series {
    const char *key, *label;
    const char *style; /* a class of the page */
} fv_series;

/* All the text here is the program's own, and is not escaped. */
typedef struct fv_chart {
    const char *title, *x_label, *y_label;
    const json_t *points; /* objects, in order of x; a y that is null leaves a gap */
    const char *x_key;
    bool x_is_percentile; /* then each nine gets the same width */
    fv_series series[2];
    double target; /* if set, a dashed line at this y; what is far above it is cut off */
} fv_chart;

void fv_chart_write(FILE *out, const fv_chart *chart);

#endif
