/* The geometry of a line chart: its axes, and where each tick and point lies. report.html draws it. */
#ifndef FV_CLI_CHART_H
#define FV_CLI_CHART_H

#include <jansson.h>

#include "base/common.h"

typedef struct fv_series {
    const char *key, *label;
    const char *style; /* a CSS class of the page */
} fv_series;

typedef struct fv_chart {
    const char *title, *x_label, *y_label;
    const json_t *points; /* objects, in order of x; a y that is null leaves a gap */
    const char *x_key;
    bool x_is_percentile; /* then 0 to 90, 90 to 99 and so on get the same width */
    fv_series series[2];  /* the second may be zero */
    double target;        /* if set, a dashed line at this y; values far above it are cut off */
} fv_chart;

/* An element of the template's `charts`. The caller releases it. */
json_t *fv_chart_layout(const fv_chart *chart);

#endif
