/* Adds to the report what report.html shows but cannot work out, and fills that template. */
#include "clients/cli/load/report_html.h"

#include <time.h>

#include "clients/cli/load/chart.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/template.h"

static const unsigned char page[] = {
#include "report.html.inc" /* the build writes the bytes of report.html there */
    0};

static json_t *date_json(void)
{
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    return json_string(date);
}

/* An object's members as an array, over which a template can loop. */
static json_t *rows_of(json_t *object)
{
    json_t *rows = json_array(), *value;
    const char *name;
    json_object_foreach(object, name, value)
        json_array_append_new(rows, json_pack("{ss sO}", "name", name, "value", value));
    return rows;
}

static json_t *sorted_by_rate(const json_t *steps)
{
    json_t *sorted = json_array();
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        size_t at = 0;
        while (at < i && fv_json_number(json_array_get(sorted, at), "rate") < fv_json_number(step, "rate"))
            at++;
        json_array_insert(sorted, at, step);
    }
    return sorted;
}

static json_t *lay_out_charts(const json_t *report, const json_t *steps_by_rate)
{
    const json_t *timeline = json_object_get(report, "timeline");
    const fv_series median = {"p50", "median", "one"}, p99 = {"p99", "p99", "two"};
    const fv_series not_ok = json_is_string(json_object_get(report, "first_error"))
                                 ? (fv_series){"not_ok_per_second", "not ok", "bad"}
                                 : (fv_series){0};
    const fv_chart charts[] = {
        {"Latency by rate", "requests offered a second", "ms", steps_by_rate, "rate", .series = {median, p99},
         .target = fv_json_number(json_object_get(report, "sweep"), "p99_target_ms")},
        {"Throughput", "seconds", "requests a second", timeline, "until_s",
         .series = {{"per_second", "ok", "one"}, not_ok}},
        {"Latency", "seconds", "ms", timeline, "until_s", .series = {median, p99}},
        {"Latency by percentile", "percentile", "ms", json_object_get(report, "latency_curve"), "percentile",
         .x_is_percentile = true, .series = {{"ms", "ms", "one"}}},
    };
    json_t *layouts = json_array();
    for (size_t i = 0; i < FV_COUNT(charts); i++)
        if (json_array_size(charts[i].points))
            json_array_append_new(layouts, fv_chart_layout(&charts[i]));
    return layouts;
}

void fv_report_write_html(FILE *out, json_t *report)
{
    json_t *values = json_copy(report);
    json_t *steps = sorted_by_rate(json_object_get(json_object_get(report, "sweep"), "steps"));
    json_object_set_new(values, "date", date_json());
    json_object_set_new(values, "charts", lay_out_charts(report, steps));
    json_object_set_new(values, "steps_by_rate", steps);
    json_object_set_new(values, "stage_rows", rows_of(json_object_get(report, "server_ms")));
    json_object_set_new(values, "endpoint_rows", rows_of(json_object_get(report, "endpoints")));
    json_object_set_new(values, "error_rows", rows_of(json_object_get(report, "errors")));
    fv_template_write(out, (const char *)page, values);
    json_decref(values);
}
