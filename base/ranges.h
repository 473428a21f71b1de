/* The inclusive bounds on the numbers in fovea_options. The engine and the configuration both check against
 * these, so that a user sees one range for each option. Zero asks for the default, whatever the bounds. */
#ifndef FV_BASE_RANGES_H
#define FV_BASE_RANGES_H

#include <stdint.h>

#define FV_MODELS_HIGH 32 /* on one device */

#define FV_THREADS_LOW 1
#define FV_THREADS_HIGH 1024

#define FV_DECODE_THREADS_LOW 1
#define FV_DECODE_THREADS_HIGH 1024

#define FV_BATCH_PATCHES_LOW 1
#define FV_BATCH_PATCHES_HIGH (1 << 20)

#define FV_BATCH_WAIT_MS_HIGH 60000

#define FV_MAX_PIXELS_LOW 1
#define FV_MAX_PIXELS_HIGH (1 << 26)

#define FV_MAX_SOURCE_PIXELS_LOW 1
#define FV_MAX_SOURCE_PIXELS_HIGH (INT64_C(1) << 32)

#define FV_DECODE_BYTES_LOW (1 << 20)
#define FV_DECODE_BYTES_HIGH (INT64_C(1) << 42)

#define FV_STAGING_BYTES_LOW (1 << 16)
#define FV_STAGING_BYTES_HIGH (INT64_C(1) << 33)

#define FV_VIDEO_DECODER_BYTES_LOW (1 << 20)
#define FV_VIDEO_DECODER_BYTES_HIGH (INT64_C(1) << 36)

#define FV_MAX_VIDEO_FRAMES_LOW 1
#define FV_MAX_VIDEO_FRAMES_HIGH (1 << 30)

#define FV_MAX_VIDEO_PIXELS_LOW 1
#define FV_MAX_VIDEO_PIXELS_HIGH (INT64_C(1) << 60)

#define FV_MAX_SAMPLED_FRAMES_LOW 1
#define FV_MAX_SAMPLED_FRAMES_HIGH (1 << 16)

#define FV_WATCHDOG_MS_LOW 10

#endif
