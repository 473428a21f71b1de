/* Random pictures and taps, which the benchmarks share with the checks. */
#ifndef FV_TOOLS_CHECK_CHECK_RESIZE_H
#define FV_TOOLS_CHECK_CHECK_RESIZE_H

#include "tools/check/trial.h"

/* Bicubic taps that resize `source` pixels to `resized`, and keep `count` of those from `crop` on. */
fv_taps cubic_taps(trial *t, int source, int resized, int crop, int count);
fv_pixels random_pixels(trial *t, fv_pixel_format format, int width, int height, int orientation);
/* A copy of a job with its inputs and scratch on the device. */
fv_resize_job upload_resize_job(trial *t, fv_resize_job job);

#endif
