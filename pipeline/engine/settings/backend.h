/* Choosing the device, and opening its back end. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_BACKEND_H
#define FV_PIPELINE_ENGINE_SETTINGS_BACKEND_H

#include "pipeline/engine/settings/settings.h"

/* Opens the device that checked options ask for, and begins the settings. `gpu`, unless null, takes the place
 * of the CUDA module. If *backend is set, close it even if this fails. */
fovea_status fv_open_backend(const fovea_options *options, const fv_backend_ops *gpu,
                             fv_device_settings *settings, fv_backend **backend, fovea_error *err);

#endif
