#include "clients/cli/load/chart.h"

#include <math.h>

#include "clients/cli/output/print.h"

enum {
    WIDTH = 520,
    HEIGHT = 270,
    LEFT = 58,
    RIGHT = 500,
    TOP = 26,
    BOTTOM = 226,
    TICKS = 5,
    TARGETS_SHOWN = 3
};

/* From 0 to `end`, with a tick at each `step`. */
typedef struct axis {
    double step, end;
} axis;

static axis axis_up_to(double largest)
{
    const double rough = fmax(largest, 1e-3) / TICKS, power = pow(10, floor(log10(rough)));
    const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    return (axis){step, step * fmax(ceil(largest / step - 0.05), 1)};
}

static double x_of(const fv_chart *chart, const json_t *point)
{
    const double x = fv_json_number(point, chart->x_key);
    return chart->x_is_percentile ? -log10(1 - x / 100) : x;
}

static double across(axis x, double value)
{
    return LEFT + (RIGHT - LEFT) * value / x.end;
}

static double down(axis y, double value)
{
    return BOTTOM - (BOTTOM - TOP) * value / y.end;
}

static void choose_axes(const fv_chart *chart, axis *x, axis *y)
{
    double widest = 0, highest = 0;
    for (size_t i = 0; i < json_array_size(chart->points); i++) {
        const json_t *point = json_array_get(chart->points, i);
        widest = fmax(widest, x_of(chart, point));
        for (size_t j = 0; j < FV_COUNT(chart->series) && chart->series[j].key; j++)
            highest = fmax(highest, fv_json_number(point, chart->series[j].key));
    }
    *x = chart->x_is_percentile ? (axis){1, fmax(ceil(widest - 1e-3), 1)} : axis_up_to(widest);
    *y =
        axis_up_to(1.02 * (chart->target > 0 ? FV_CLAMP(highest, chart->target, TARGETS_SHOWN * chart->target)
                                             : highest));
}

static void write_axes(FILE *out, const fv_chart *chart, axis x, axis y)
{
    for (int i = 0; i <= (int)lround(y.end / y.step); i++) {
        const double at = down(y, i * y.step);
        fprintf(out,
                "<path class=\"rule\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\" "
                "text-anchor=\"end\">%g</text>\n",
                LEFT, at, RIGHT, LEFT - 8, at + 4, i * y.step);
    }
    for (int i = 0; i <= (int)lround(x.end / x.step); i++)
        fprintf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.10g</text>\n", across(x, i * x.step),
                BOTTOM + 18, chart->x_is_percentile ? 100 - pow(10, 2 - i) : i * x.step);
    fprintf(out,
            "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text><text x=\"%d\" y=\"12\">%s</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 6, chart->x_label, LEFT, chart->y_label);
    if (chart->target > 0)
        fprintf(out, "<path class=\"target\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\">target</text>\n",
                LEFT, down(y, chart->target), RIGHT, LEFT + 6, down(y, chart->target) + 15);
}

static void write_series(FILE *out, const fv_chart *chart, const fv_series *series, axis x, axis y)
{
    fprintf(out, "<g class=\"%s\">", series->style);
    const json_t *last = NULL;
    for (size_t i = 0; i < json_array_size(chart->points); i++) {
        const json_t *point = json_array_get(chart->points, i);
        if (!json_is_number(json_object_get(point, series->key))) {
            last = NULL;
            continue;
        }
        const double value = fv_json_number(point, series->key), left = across(x, x_of(chart, point)),
                     top = down(y, value);
        if (last)
            fprintf(out, "<path d=\"M%.1f %.1fL%.1f %.1f\"/>", across(x, x_of(chart, last)),
                    down(y, fv_json_number(last, series->key)), left, top);
        fprintf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\"><title>%s %.2f at %.6g</title></circle>\n",
                left, top, series->label, value, fv_json_number(point, chart->x_key));
        last = point;
    }
    fputs("</g>\n", out);
}

void fv_chart_write(FILE *out, const fv_chart *chart)
{
    if (!json_array_size(chart->points))
        return;
    axis x, y;
    choose_axes(chart, &x, &y);
    fprintf(out, "<figure><figcaption><h2>%s</h2>", chart->title);
    for (size_t i = 0; i < FV_COUNT(chart->series) && chart->series[1].key; i++)
        fprintf(out, "<span class=\"key\"><i class=\"%s\"></i>%s</span>", chart->series[i].style,
                chart->series[i].label);
    fprintf(out, "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH, HEIGHT,
            chart->title);
    write_axes(out, chart, x, y);
    for (size_t i = FV_COUNT(chart->series); i--;) /* the first lies on top */
        if (chart->series[i].key)
            write_series(out, chart, &chart->series[i], x, y);
    fputs("</svg></figure>\n", out);
}
