/* The server's settings whose defaults and limits depend on the machine. */
#ifndef FV_SERVER_DEFAULTS_H
#define FV_SERVER_DEFAULTS_H

#include "config/config.h"

/* A copy of `config`, sharing its strings, in which those settings are filled in and capped. Also raises the
 * process's limit on open files, on which max_connections depends. */
fv_config fv_with_server_defaults(fv_config config);

/* How many threads plan requests and copy memory for the event loop. */
int fv_server_worker_count(void);

#endif
