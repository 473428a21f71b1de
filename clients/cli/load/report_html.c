#include <stdlib.h>
#include <time.h>

#include "clients/cli/load/chart.h"
#include "clients/cli/load/report_html.h"
#include "clients/cli/output/print.h"

static const char head[] =
    "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>fovea load test</title>\n<style>\n"
    ":root{color-scheme:light "
    "dark;--page:#fff;--ink:#1c2128;--dim:#59636e;--rule:#dde2e7;--one:#1f66c1;--two:#b85c00;--bad:#c4212f}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#14181d;--ink:#e6edf3;--dim:#9aa5b1;--rule:#333b44;--one:"
    "#6cb0ff;--two:#f0a44c;--bad:#ff7b80}}\n"
    "body{background:var(--page);color:var(--ink);font:15px/1.5 "
    "system-ui,sans-serif;max-width:1100px;margin:auto;padding:24px 16px}\n"
    "h1{font-size:24px;margin:0}h2{font-size:16px;margin:0 auto 4px 0}\n"
    "p{color:var(--dim);margin:4px 0;overflow-wrap:anywhere}\n"
    "dl{display:grid;grid-template-columns:repeat(auto-fit,minmax(112px,1fr));gap:16px;margin:20px "
    "0;padding:16px 0;border-block:1px solid var(--rule)}\n"
    "dt{color:var(--dim);font-size:13px}dd{font-size:24px;font-weight:600;margin:0}\n"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(420px,100%),1fr));gap:32px "
    "48px;margin-top:24px}\n"
    "figure{margin:0}figcaption{display:flex;gap:14px;align-items:baseline}section{overflow-x:auto}\n"
    ".key{color:var(--dim);font-size:13px}.key i{display:inline-block;width:14px;height:3px;margin:0 5px 3px "
    "0;background:currentColor}\n"
    ".one{color:var(--one)}.two{color:var(--two)}.bad{color:var(--bad)}\n"
    "svg{width:100%}svg "
    "text{fill:var(--dim);font-size:12px}.rule{stroke:var(--rule)}.target{stroke:var(--ink);stroke-dasharray:"
    "5 4}\n"
    "g path{stroke:currentColor;stroke-width:1.8}g circle{fill:currentColor}\n"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:5px 0 5px 10px;text-align:right;border-bottom:1px solid "
    "var(--rule)}th{color:var(--dim);font-weight:400}\n"
    "tr>:first-child{text-align:left;padding-left:0;overflow-wrap:anywhere}\n"
    "</style>\n<h1>fovea load test</h1>\n";

static void write_text(FILE *out, const char *text)
{
    for (; text && *text; text++) {
        if (*text == '<' || *text == '>' || *text == '&' || *text == '"')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

static void write_value(FILE *out, const json_t *value)
{
    const double number = json_number_value(value);
    if (json_is_number(value))
        fprintf(out, "%.*f", json_is_integer(value) || number >= 1000 ? 0 : number >= 100 ? 1 : 2, number);
    else
        write_text(out, json_is_string(value) ? json_string_value(value) : "-");
}

static void write_conditions(FILE *out, const json_t *report)
{
    const json_t *test = json_object_get(report, "test"), *sweep = json_object_get(report, "sweep");
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    fputs("<p>", out);
    write_value(out, json_object_get(test, "model"));
    fputs(" on ", out);
    write_value(out, json_object_get(test, "numerics"));
    fprintf(out, " &middot; %s</p>\n<p>", date);
    if (json_object_get(test, "rate"))
        fprintf(out, "Arrival rate: %.1f requests a second", fv_json_number(test, "rate"));
    else
        fprintf(out, "Requests in flight: %.0f", fv_json_number(test, "concurrency"));
    fprintf(out,
            " &middot; connections: %.0f &middot; files: %.0f, sent %.0f at a time &middot; measured for "
            "%.1f s</p>\n",
            fv_json_number(test, "connections"), fv_json_number(test, "files"), fv_json_number(test, "batch"),
            fv_json_number(report, "seconds"));
    if (sweep)
        fprintf(out, "<p><strong>%s p99 within %g ms.</strong></p>\n",
                fv_json_number(sweep, "rate") > 0 ? "This is the highest rate that kept"
                                                  : "No rate that was tried kept",
                fv_json_number(sweep, "p99_target_ms"));
}

static void write_headlines(FILE *out, const json_t *report)
{
    const json_t *latency = json_object_get(report, "latency_ms");
    const struct {
        const char *label;
        const json_t *value;
        bool is_trouble;
    } tiles[] = {
        {"requests/s", json_object_get(report, "per_second"), false},
        {"median, ms", json_object_get(latency, "p50"), false},
        {"p99, ms", json_object_get(latency, "p99"), false},
        {"cold, ms", json_object_get(report, "cold_ms"), false},
        {"ok", json_object_get(report, "ok"), false},
        {"failed", json_object_get(report, "failed"), true},
        {"lost", json_object_get(report, "lost"), true},
        {"wrong", json_object_get(report, "wrong"), true},
    };
    fputs("<dl>", out);
    for (size_t i = 0; i < FV_COUNT(tiles); i++) {
        fprintf(out, "<div><dt>%s</dt><dd%s>", tiles[i].label,
                tiles[i].is_trouble && json_number_value(tiles[i].value) > 0 ? " class=\"bad\"" : "");
        write_value(out, tiles[i].value);
        fputs("</dd></div>\n", out);
    }
    fputs("</dl>\n", out);
    if (json_is_string(json_object_get(report, "first_error"))) {
        fputs("<p class=\"bad\">For example: ", out);
        write_value(out, json_object_get(report, "first_error"));
        fputs("</p>\n", out);
    }
}

/* ---- Tables ---- */

/* `name` may be null. `keys` ends with null. */
static void write_row(FILE *out, const char *name, const json_t *object, const char *const *keys)
{
    fputs(name ? "<tr><td>" : "<tr>", out);
    write_text(out, name);
    for (; *keys; keys++) {
        fputs("<td>", out);
        write_value(out, json_object_get(object, *keys));
    }
    fputc('\n', out);
}

static void write_stages(FILE *out, const json_t *report)
{
    static const char *const keys[] = {"p50", "p90", "p99", "p999", "max", NULL};
    fputs("<section><h2>Where the time goes</h2><table>\n<tr><th>ms<th>p50<th>p90<th>p99<th>p99.9<th>max\n",
          out);
    write_row(out, "latency", json_object_get(report, "latency_ms"), keys);
    const char *stage;
    json_t *times;
    json_object_foreach(json_object_get(report, "server_ms"), stage, times)
        write_row(out, stage, times, keys);
    fputs("</table><p>Total is the time in the server. Outside is the rest: the network, and sending "
          "late.</p></section>\n",
          out);
}

static void write_counts(FILE *out, const char *title, json_t *counts)
{
    if (!json_object_size(counts))
        return;
    fprintf(out, "<section><h2>%s</h2><table>\n", title);
    const char *name;
    json_t *count;
    json_object_foreach(counts, name, count) write_row(out, name, counts, (const char *[]){name, NULL});
    fputs("</table></section>\n", out);
}

static void write_throughput(FILE *out, const json_t *report)
{
    static const char *const rows[][2] = {
        {"items a second", "items_per_second"},
        {"patches a second", "patches_per_second"},
        {"bytes of arrays a second", "bytes_per_second"},
        {"replies through shared memory", "shared"},
        {"requests sent again", "retried"},
        {"cores that the tester used", "tester_cores"},
    };
    fputs("<section><h2>Other figures</h2><table>\n", out);
    for (size_t i = 0; i < FV_COUNT(rows); i++)
        write_row(out, rows[i][0], report, (const char *[]){rows[i][1], NULL});
    fputs("</table></section>\n", out);
}

/* ---- Charts ---- */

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

static void write_sweep(FILE *out, const json_t *sweep)
{
    static const char *const keys[] = {"rate", "per_second", "p50", "p99", "verdict", NULL};
    json_t *steps = sorted_by_rate(json_object_get(sweep, "steps"));
    fv_chart_write(out, &(fv_chart){"Latency by rate", "requests offered a second", "ms", steps, "rate",
                                    .series = {{"p50", "median", "one"}, {"p99", "p99", "two"}},
                                    .target = fv_json_number(sweep, "p99_target_ms")});
    fputs("<section><h2>Rates tried</h2><table>\n<tr><th>offered<th>answered<th>p50, ms<th>p99, "
          "ms<th>verdict\n",
          out);
    for (size_t i = 0; i < json_array_size(steps); i++)
        write_row(out, NULL, json_array_get(steps, i), keys);
    fputs("</table></section>\n", out);
    json_decref(steps);
}

static void write_charts(FILE *out, const json_t *report)
{
    const json_t *timeline = json_object_get(report, "timeline");
    const fv_series not_ok = json_is_string(json_object_get(report, "first_error"))
                                 ? (fv_series){"not_ok_per_second", "not ok", "bad"}
                                 : (fv_series){0};
    fv_chart_write(out, &(fv_chart){"Throughput", "seconds", "requests a second", timeline, "until_s",
                                    .series = {{"per_second", "ok", "one"}, not_ok}});
    fv_chart_write(out, &(fv_chart){"Latency", "seconds", "ms", timeline, "until_s",
                                    .series = {{"p50", "median", "one"}, {"p99", "p99", "two"}}});
    fv_chart_write(out, &(fv_chart){"Latency by percentile", "percentile", "ms",
                                    json_object_get(report, "latency_curve"), "percentile",
                                    .x_is_percentile = true, .series = {{"ms", "ms", "one"}}});
}

void fv_report_write_html(FILE *out, json_t *report)
{
    fputs(head, out);
    write_conditions(out, report);
    write_headlines(out, report);
    fputs("<main>\n", out);
    if (json_object_get(report, "sweep"))
        write_sweep(out, json_object_get(report, "sweep"));
    write_charts(out, report);
    write_stages(out, report);
    write_throughput(out, report);
    write_counts(out, "Ok requests, by replica", json_object_get(report, "endpoints"));
    write_counts(out, "Failed requests, by code", json_object_get(report, "errors"));
    fputs("</main></html>\n", out);
}
