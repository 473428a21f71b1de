/* What the commands that load a model share. */
#ifndef FV_CLI_MODEL_H
#define FV_CLI_MODEL_H

#include <fovea/fovea.h>

#include "clients/cli/request/embedder.h"
#include "clients/cli/request/request_flags.h"
#include "config/config.h"

/* The options of an engine that serves only this kind of request, whose max_pixels may therefore raise the
 * engine's limit, and whose texts load the text tower. */
fovea_options fv_options_for(const fv_config *config, const fv_request_flags *request);

/* Shows a download's progress, and says on standard error which device was chosen. */
fovea_status fv_open_engine(fovea_options options, fovea_engine **engine, fovea_error *err);

/* Takes the server that the flags name if `remote`, and otherwise opens an engine, which the caller closes.
 */
fovea_status fv_provider_open(fv_provider *provider, bool remote, fovea_options options, fovea_error *err);

#endif
