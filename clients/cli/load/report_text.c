#include "clients/cli/load/report_text.h"

#include <stdio.h>

#include "clients/cli/output/print.h"

static void print_counts(json_t *counts)
{
    const char *name;
    json_t *count;
    json_object_foreach(counts, name, count)
    {
        char line[256];
        snprintf(line, sizeof line, "%.0f %s", json_number_value(count), name);
        fv_sanitize_text(line);
        printf("          %s\n", line);
    }
}

static void print_times(const char *whose, const char *name, const json_t *times)
{
    printf("%-9s %-8s %9.2f %9.2f %9.2f %9.2f\n", whose, name, fv_json_number(times, "p50"),
           fv_json_number(times, "p90"), fv_json_number(times, "p99"), fv_json_number(times, "max"));
}

static void print_steady(json_t *report)
{
    printf("steady    %.1f requests/s, %.1f items/s, %.0f patches/s, %.4g MB/s of arrays, over %.2f s\n",
           fv_json_number(report, "per_second"), fv_json_number(report, "items_per_second"),
           fv_json_number(report, "patches_per_second"), fv_json_number(report, "bytes_per_second") / 1e6,
           fv_json_number(report, "seconds"));
    printf("tester    used %.2f cores\n\n", fv_json_number(report, "tester_cores"));
    printf("%-18s %9s %9s %9s %9s\n", "ms", "p50", "p90", "p99", "max");
    print_times("client", "latency", json_object_get(report, "latency_ms"));
    const char *stage, *whose = "server";
    json_t *times;
    json_object_foreach(json_object_get(report, "server_ms"), stage, times)
    {
        print_times(whose, stage, times);
        whose = "";
    }
}

void fv_report_print(json_t *report)
{
    const json_t *sweep = json_object_get(report, "sweep");
    if (fv_json_number(sweep, "rate") > 0)
        printf("sweep     %.1f requests/s is the highest rate with p99 within %g ms. At that rate:\n",
               fv_json_number(sweep, "rate"), fv_json_number(sweep, "p99_target_ms"));
    printf("requests  %.0f ok (%.0f through shared memory), %.0f failed, %.0f lost, %.0f wrong\n",
           fv_json_number(report, "ok"), fv_json_number(report, "shared"), fv_json_number(report, "failed"),
           fv_json_number(report, "lost"), fv_json_number(report, "wrong"));
    print_counts(json_object_get(report, "errors"));
    if (json_is_string(json_object_get(report, "first_error")))
        printf("          for example: %s\n", json_string_value(json_object_get(report, "first_error")));
    if (fv_json_number(report, "replaced") > 0)
        printf("frames    %.0f were replaced by newer ones\n", fv_json_number(report, "replaced"));
    if (fv_json_number(report, "truncated") > 0)
        printf("texts     %.0f were cut to the model's length\n", fv_json_number(report, "truncated"));
    json_t *endpoints = json_object_get(report, "endpoints");
    if (json_object_size(endpoints) > 1 || fv_json_number(report, "retried") > 0) {
        printf("replicas  %.0f requests were sent again; the ok ones came from:\n",
               fv_json_number(report, "retried"));
        print_counts(endpoints);
    }
    if (fv_json_number(report, "cold_ms") > 0)
        printf("cold      %.2f ms for the first request, sent alone\n", fv_json_number(report, "cold_ms"));
    if (fv_json_number(report, "per_second") > 0)
        print_steady(report);
}
