/* Takes every path once before the first request, since kernels, pages and threads are set up lazily. */
#ifndef FV_PIPELINE_ENGINE_LIFECYCLE_WARM_H
#define FV_PIPELINE_ENGINE_LIFECYCLE_WARM_H

#include "pipeline/engine/engine.h"

/* Starts the scheduler's threads, and warms them and every tower. Fails if the device does. */
fovea_status fv_start_and_warm_up(fv_device *device, fovea_error *err);

#endif
