/* The server's settings whose defaults and limits depend on the machine. */
#ifndef FV_SERVER_DEFAULTS_H
#define FV_SERVER_DEFAULTS_H

#include "config/config.h"

/* A copy of `given`, sharing its strings, in which those settings are filled in and capped. */
fv_config fv_with_server_defaults(fv_config given, int64_t most_connections);

/* Once the model is loaded, lowers the budgets that were not `given` until they fit in the memory that it
 * leaves. Logs a warning if the budgets together could still exceed the memory. */
void fv_fit_budgets(fv_config *config, const fv_config *given, const fovea_info *model);

/* How many threads of one pool of workers may be busy at one priority. */
int fv_server_worker_count(void);

#endif
