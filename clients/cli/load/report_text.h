/* A load test's report as text for a terminal. */
#ifndef FV_CLI_REPORT_TEXT_H
#define FV_CLI_REPORT_TEXT_H

#include <jansson.h>

/* Prints what fv_traffic_run or fv_sweep gave, on standard output. */
void fv_report_print(json_t *report);

#endif
