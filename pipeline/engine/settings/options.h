/* Checking the user's options. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_OPTIONS_H
#define FV_PIPELINE_ENGINE_SETTINGS_OPTIONS_H

#include "pipeline/engine/settings/settings.h"

enum { FV_DEVICE_AUTO = -1, FV_DEVICE_CPU = -2, FV_DEVICE_UNKNOWN = -3 };

/* Reads fovea_options.device: N for "cuda:N", 0 for "cuda", or one of the above. */
int fv_parse_device(const char *device);

/* False for an unknown name. */
bool fv_parse_jpeg_decoder(const char *decoder, fv_jpeg_place *place);
bool fv_parse_video_decoder(const char *decoder, fv_video_place *place);

/* Checks what can be checked before a model is fetched or a device opened. */
fovea_status fv_check_options(const fovea_options *options, fovea_error *err);

#endif
