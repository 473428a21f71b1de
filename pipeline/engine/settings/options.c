#include "pipeline/engine/settings/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/ranges.h"
#include "pipeline/engine/settings/fault.h"
#include "pipeline/models/quant/quantize.h"

static bool is(const char *option, const char *value)
{
    return option && !strcmp(option, value);
}

int fv_parse_device(const char *device)
{
    if (!device || is(device, "auto"))
        return FV_DEVICE_AUTO;
    if (is(device, "cpu"))
        return FV_DEVICE_CPU;
    if (is(device, "cuda"))
        return 0;
    if (strncmp(device, "cuda:", 5) != 0)
        return FV_DEVICE_UNKNOWN;
    const char *number = device + 5;
    const size_t digits = strspn(number, "0123456789");
    return digits >= 1 && digits <= 4 && !number[digits] ? (int)strtol(number, NULL, 10) : FV_DEVICE_UNKNOWN;
}

bool fv_parse_jpeg_decoder(const char *decoder, fv_jpeg_place *place)
{
    if (!decoder || is(decoder, "auto"))
        *place = FV_JPEG_WHERE_FASTER;
    else if (is(decoder, "cuda") || is(decoder, "nvjpeg"))
        *place = FV_JPEG_ON_DEVICE;
    else if (is(decoder, "libjpeg-turbo"))
        *place = FV_JPEG_ON_HOST;
    else
        return false;
    return true;
}

bool fv_parse_video_decoder(const char *decoder, fv_video_place *place)
{
    if (!decoder || is(decoder, "auto"))
        *place = FV_VIDEO_WHERE_FASTER;
    else if (is(decoder, "nvdec"))
        *place = FV_VIDEO_ON_DEVICE;
    else if (is(decoder, "ffmpeg"))
        *place = FV_VIDEO_ON_HOST;
    else
        return false;
    return true;
}

static fovea_status check_names(const fovea_options *o, fovea_error *err)
{
    fv_dtype precision;
    fv_jpeg_place place;
    fv_video_place video_place;
    if (!o->model || !*o->model)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "no model was given: expected a folder, or a hub name such as facebook/dinov2-small");
    if (fv_parse_device(o->device) == FV_DEVICE_UNKNOWN)
        return fv_fail(err, FOVEA_BAD_REQUEST, "device is \"%.64s\": expected auto, cpu, cuda or cuda:N",
                       o->device);
    if (o->precision && !fv_parse_precision(o->precision, &precision) &&
        fv_parse_format(o->precision) == FV_WEIGHTS_FLOAT)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "precision is \"%.64s\": expected fp32, fp16, bf16, " FV_FORMAT_NAMES, o->precision);
    if (!fv_parse_jpeg_decoder(o->jpeg_decoder, &place))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "jpeg_decoder is \"%.64s\": expected auto, libjpeg-turbo or cuda", o->jpeg_decoder);
    if (!fv_parse_video_decoder(o->video_decoder, &video_place))
        return fv_fail(err, FOVEA_BAD_REQUEST, "video_decoder is \"%.64s\": expected auto, ffmpeg or nvdec",
                       o->video_decoder);
    return FOVEA_OK;
}

fovea_status fv_check_options(const fovea_options *o, fovea_error *err)
{
    FV_TRY(check_names(o, err));
    const struct {
        const char *name;
        int64_t value, low, high;
    } ranges[] = {
        {"threads", o->threads, FV_THREADS_LOW, FV_THREADS_HIGH},
        {"decode_threads", o->decode_threads, FV_DECODE_THREADS_LOW, FV_DECODE_THREADS_HIGH},
        {"batch_patches", o->batch_patches, FV_BATCH_PATCHES_LOW, FV_BATCH_PATCHES_HIGH},
        {"max_pixels", o->max_pixels, FV_MAX_PIXELS_LOW, FV_MAX_PIXELS_HIGH},
        {"max_source_pixels", o->max_source_pixels, FV_MAX_SOURCE_PIXELS_LOW, FV_MAX_SOURCE_PIXELS_HIGH},
        {"decode_bytes", (int64_t)o->decode_bytes, FV_DECODE_BYTES_LOW, FV_DECODE_BYTES_HIGH},
        {"staging_bytes", (int64_t)o->staging_bytes, FV_STAGING_BYTES_LOW, FV_STAGING_BYTES_HIGH},
        {"video_decoder_bytes", (int64_t)o->video_decoder_bytes, FV_VIDEO_DECODER_BYTES_LOW,
         FV_VIDEO_DECODER_BYTES_HIGH},
        {"max_video_frames", o->max_video_frames, FV_MAX_VIDEO_FRAMES_LOW, FV_MAX_VIDEO_FRAMES_HIGH},
        {"max_video_pixels", o->max_video_pixels, FV_MAX_VIDEO_PIXELS_LOW, FV_MAX_VIDEO_PIXELS_HIGH},
        {"max_sampled_frames", o->max_sampled_frames, FV_MAX_SAMPLED_FRAMES_LOW, FV_MAX_SAMPLED_FRAMES_HIGH},
    };
    for (size_t i = 0; i < FV_COUNT(ranges); i++) {
        const int64_t value = ranges[i].value;
        if (value && (value < ranges[i].low || value > ranges[i].high))
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s is %" PRId64 ": expected %" PRId64 " to %" PRId64,
                           ranges[i].name, value, ranges[i].low, ranges[i].high);
    }
    if (!(o->batch_wait_ms >= 0 && o->batch_wait_ms <= FV_BATCH_WAIT_MS_HIGH))
        return fv_fail(err, FOVEA_BAD_REQUEST, "batch_wait_ms is %g: expected 0 to %d", o->batch_wait_ms,
                       FV_BATCH_WAIT_MS_HIGH);
    if (!(o->max_video_seconds >= 0))
        return fv_fail(err, FOVEA_BAD_REQUEST, "max_video_seconds is %g: it must be positive",
                       o->max_video_seconds);
    if (o->watchdog_ms != 0 && !(o->watchdog_ms >= FV_WATCHDOG_MS_LOW))
        return fv_fail(err, FOVEA_BAD_REQUEST, "watchdog_ms is %g: expected at least %d", o->watchdog_ms,
                       FV_WATCHDOG_MS_LOW);
    return fv_fault_arm(&(fv_fault){0}, o->fault, err);
}
