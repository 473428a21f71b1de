/* A load test's report for people, made from its JSON. */
#ifndef FV_CLI_REPORT_H
#define FV_CLI_REPORT_H

#include <stdio.h>

#include <jansson.h>

void fv_report_print(json_t *report);
/* One page that needs no other file, and runs no script. */
void fv_report_write_html(FILE *out, json_t *report);

#endif
