#include "clients/cli/load/chart.h"

#include <math.h>

#include "clients/cli/output/print.h"

/* The ends of the axes, in the coordinates of report.html's SVG. */
enum { LEFT = 58, RIGHT = 500, TOP = 26, BOTTOM = 226 };
enum { TICKS = 5, MOST_TIMES_TARGET = 3 };

/* From 0 to `end`, with a tick at each `step`. */
typedef struct chart_axis {
    double step, end;
} chart_axis;

/* About TICKS steps, each 1, 2 or 5 times a power of ten. */
static chart_axis axis_up_to(double largest)
{
    const double rough = fmax(largest, 1e-3) / TICKS, power = pow(10, floor(log10(rough)));
    const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    return (chart_axis){step, step * fmax(ceil(largest / step - 0.05), 1)};
}

static double x_of(const fv_chart *chart, const json_t *point)
{
    const double x = fv_json_number(point, chart->x_key);
    return chart->x_is_percentile ? -log10(1 - x / 100) : x;
}

static double across(chart_axis x, double value)
{
    return LEFT + (RIGHT - LEFT) * value / x.end;
}

static double down(chart_axis y, double value)
{
    return BOTTOM - (BOTTOM - TOP) * value / y.end;
}

static void choose_axes(const fv_chart *chart, chart_axis *x, chart_axis *y)
{
    double widest = 0, highest = 0;
    for (size_t i = 0; i < json_array_size(chart->points); i++) {
        const json_t *point = json_array_get(chart->points, i);
        widest = fmax(widest, x_of(chart, point));
        for (size_t j = 0; j < FV_COUNT(chart->series) && chart->series[j].key; j++)
            highest = fmax(highest, fv_json_number(point, chart->series[j].key));
    }
    *x = chart->x_is_percentile ? (chart_axis){1, fmax(ceil(widest - 1e-3), 1)} : axis_up_to(widest);
    if (chart->target > 0)
        highest = FV_CLAMP(highest, chart->target, MOST_TIMES_TARGET * chart->target);
    *y = axis_up_to(1.02 * highest);
}

static json_t *lay_out_ticks(chart_axis along, double (*place)(chart_axis, double), bool is_percentile)
{
    json_t *ticks = json_array();
    for (int i = 0; i <= (int)lround(along.end / along.step); i++)
        json_array_append_new(ticks, json_pack("{sf sf}", "at", place(along, i * along.step), "value",
                                               is_percentile ? 100 - pow(10, 2 - i) : i * along.step));
    return ticks;
}

static json_t *lay_out_line(const fv_chart *chart, const fv_series *series, chart_axis x, chart_axis y)
{
    json_t *points = json_array();
    bool joined = false;
    for (size_t i = 0; i < json_array_size(chart->points); i++) {
        const json_t *point = json_array_get(chart->points, i), *value = json_object_get(point, series->key);
        if (json_is_number(value))
            json_array_append_new(points,
                                  json_pack("{sf sf sf sf sb}", "x", fv_json_number(point, chart->x_key), "y",
                                            json_number_value(value), "left", across(x, x_of(chart, point)),
                                            "top", down(y, json_number_value(value)), "joined", joined));
        joined = json_is_number(value);
    }
    return json_pack("{ss ss so}", "label", series->label, "style", series->style, "points", points);
}

json_t *fv_chart_layout(const fv_chart *chart)
{
    chart_axis x, y;
    choose_axes(chart, &x, &y);
    json_t *lines = json_array(), *legend = json_array();
    for (size_t i = 0; i < FV_COUNT(chart->series) && chart->series[i].key; i++) {
        json_t *line = lay_out_line(chart, &chart->series[i], x, y);
        if (chart->series[1].key)
            json_array_append(legend, line);
        json_array_insert_new(lines, 0, line); /* the first series is drawn last, so it lies on top */
    }
    json_t *layout = json_pack("{ss ss ss so so}", "title", chart->title, "x_label", chart->x_label,
                               "y_label", chart->y_label, "lines", lines, "legend", legend);
    json_object_set_new(layout, "x_ticks", lay_out_ticks(x, across, chart->x_is_percentile));
    json_object_set_new(layout, "y_ticks", lay_out_ticks(y, down, false));
    if (chart->target > 0)
        json_object_set_new(layout, "target_at", json_real(down(y, chart->target)));
    return layout;
}
