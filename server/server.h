/* The service: an engine behind a ZeroMQ socket. */
#ifndef FV_SERVER_SERVER_H
#define FV_SERVER_SERVER_H

#include <fovea/fovea.h>

#include "config/config.h"

/* Binds, loads the model and serves until SIGTERM or SIGINT, then answers what was admitted and returns
 * FOVEA_OK. Fails if it cannot start, or once the device has failed. Takes over the process's signals, log,
 * descriptors and allocator settings, so call it once, before any thread is started, and exit when it
 * returns. `progress` shows a download, and may be null. */
fovea_status fv_serve(const fv_config *config, fovea_progress_fn *progress, void *progress_user,
                      fovea_error *err);

#endif
