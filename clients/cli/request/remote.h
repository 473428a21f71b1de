/* The flags that say how to reach a server. */
#ifndef FV_CLI_REMOTE_H
#define FV_CLI_REMOTE_H

#include <fovea/client.h>

#include "clients/cli/usage/command.h"

extern const fv_flag fv_remote_flags[];

/* A long video on a CPU takes many minutes. */
enum { FV_OUTAGE_S = 120, FV_TIMEOUT_S = 3600 };

/* After parsing: what those flags said, with these defaults. */
fovea_client_options fv_remote_options(double outage_s, double timeout_s);

/* Whether it is an address of the HTTP API. */
bool fv_is_url(const char *endpoint);

/* For commands that take either: checks that there is a server or a model. With a server, --model names one
 * of its models, which goes into the options. */
fovea_status fv_remote_or_model(const fv_invocation *call, bool *remote, fovea_error *err);

#endif
