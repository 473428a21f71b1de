/* One decode worker's use of the device's JPEG decoder. It resizes there too and brings back the small
 * picture, so that however many photos wait for a batch, they hold no device memory. */
#ifndef FV_PIPELINE_ENGINE_DECODE_DEVICE_JPEG_H
#define FV_PIPELINE_ENGINE_DECODE_DEVICE_JPEG_H

#include "pipeline/engine/job/frame.h"
#include "pipeline/engine/settings/settings.h"

typedef struct fv_device_jpeg fv_device_jpeg;

/* Close *opened even if this fails. */
fovea_status fv_device_jpeg_open(fv_backend *backend, const fv_settings *settings, fv_device_jpeg **opened,
                                 fovea_error *err);
/* Accepts null. */
void fv_device_jpeg_close(fv_device_jpeg *jpeg);
/* Adds its device and pinned memory to the plan. */
void fv_device_jpeg_count_memory(const fv_device_jpeg *jpeg, fovea_memory_plan *plan);

/* Whether the file is worth offering to the device. It depends on nothing but the frame and the settings. */
bool fv_device_jpeg_suits(const fv_settings *settings, const fv_frame *frame, const fv_geometry *geometry);

/* Writes the resized picture to `out`, or clears *taken if the decoder declines the file. The frame's buffer
 * must hold a copy of the file, and its taps. If this fails, the device has failed. */
fovea_status fv_device_jpeg_decode(fv_device_jpeg *jpeg, const fv_frame *frame, const fv_geometry *geometry,
                                   uint8_t *out, bool *taken, fovea_error *err);

#endif
