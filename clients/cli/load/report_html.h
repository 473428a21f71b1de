/* A load test's report as a web page, which needs no other file and runs no script. */
#ifndef FV_CLI_REPORT_HTML_H
#define FV_CLI_REPORT_HTML_H

#include <stdio.h>

#include <jansson.h>

/* `report` is what fv_traffic_run or fv_sweep gave. The caller checks `out` for errors. */
void fv_report_write_html(FILE *out, json_t *report);

#endif
