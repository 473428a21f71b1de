/* One decode worker's use of the device's JPEG decoder. It resizes there too and brings back the small
 * picture, so that however many photos wait for a batch, they hold no device memory. */
#ifndef FV_PIPELINE_ENGINE_DECODE_DEVICE_JPEG_H
#define FV_PIPELINE_ENGINE_DECODE_DEVICE_JPEG_H

#include "pipeline/engine/device/pinned_transfer.h"
#include "pipeline/engine/job/job.h"
#include "pipeline/engine/settings/settings.h"

typedef struct fv_device_jpeg {
    fv_conveyor conveyor;
    fv_jpeg_decoder *decoder;
    uint8_t *area; /* on the device */
    size_t area_bytes;
} fv_device_jpeg;

/* Close it even if this fails. */
fovea_status fv_device_jpeg_open(fv_device_jpeg *jpeg, fv_backend *backend, const fv_settings *settings,
                                 fovea_error *err);
/* Accepts a zeroed one. */
void fv_device_jpeg_close(fv_device_jpeg *jpeg);

/* Whether the file is worth offering to the device. It depends on nothing but the frame and the settings. */
bool fv_device_jpeg_suits(const fv_settings *settings, const fv_frame *frame, const fv_geometry *geometry);

/* Writes the resized picture to `out`, or clears *taken if the decoder declines the file. The frame's buffer
 * holds a copy of the file, and its taps. A failure is the device's. */
fovea_status fv_device_jpeg_decode(fv_device_jpeg *jpeg, const fv_frame *frame, const fv_geometry *geometry,
                                   uint8_t *out, bool *taken, fovea_error *err);

#endif
