#include "pipeline/engine/settings/backend.h"

#include <stdio.h>

#include "base/module.h"
#include "pipeline/engine/settings/options.h"

static fv_backend *open_with(const fv_backend_ops *ops, int ordinal, fv_dtype precision,
                             const fovea_options *options, fv_device_settings *settings, fovea_error *err)
{
    /* A quantized format applies to the blocks' layers alone, and leaves the other arithmetic at its default.
     */
    fv_parse_precision(options->precision, &precision);
    settings->options.precision = fv_precision_name(precision);
    const fv_backend_options wanted = {
        .device = ordinal, .precision = precision, .threads = options->threads, .kernels = options->kernels};
    return ops->open(&wanted, err);
}

static fv_backend *open_gpu(const fovea_options *options, const fv_backend_ops *gpu,
                            fv_device_settings *settings, fovea_error *err)
{
    const void *table = gpu;
    if (!gpu && fv_module_load("cuda", FV_BACKEND_VERSION, &table, err) != FOVEA_OK)
        return NULL;
    const int ordinal = FV_MAX(fv_parse_device(options->device), 0);
    snprintf(settings->name, sizeof settings->name, "cuda:%d", ordinal);
    return open_with(table, ordinal, FV_BF16, options, settings, err);
}

static fovea_status place_jpegs(const fv_backend *backend, fv_device_settings *settings, fovea_error *err)
{
    static const char *const names[] = {
        [FV_JPEG_ON_HOST] = "libjpeg-turbo", [FV_JPEG_ON_DEVICE] = "cuda", [FV_JPEG_WHERE_FASTER] = "auto"};
    fv_parse_jpeg_decoder(settings->options.jpeg_decoder, &settings->jpeg_place);
    if (!backend->ops->jpeg && settings->jpeg_place == FV_JPEG_ON_DEVICE)
        return fv_fail(err, FOVEA_UNSUPPORTED, "jpeg_decoder %s needs a GPU; the device is %s",
                       settings->options.jpeg_decoder, settings->choice);
    if (!backend->ops->jpeg)
        settings->jpeg_place = FV_JPEG_ON_HOST;
    settings->options.jpeg_decoder = names[settings->jpeg_place];
    return FOVEA_OK;
}

static fovea_status place_videos(const fv_backend *backend, fv_device_settings *settings, fovea_error *err)
{
    static const char *const names[] = {
        [FV_VIDEO_ON_HOST] = "ffmpeg", [FV_VIDEO_ON_DEVICE] = "nvdec", [FV_VIDEO_WHERE_FASTER] = "auto"};
    fv_parse_video_decoder(settings->options.video_decoder, &settings->video_place);
    const bool forced = settings->video_place == FV_VIDEO_ON_DEVICE;
    if (!backend->video && forced)
        return fv_fail(
            err, FOVEA_UNSUPPORTED,
            "video_decoder nvdec needs a GPU, and a build made with ffnvcodec's headers; the device is %s",
            settings->choice);
    if (!backend->video)
        settings->video_place = FV_VIDEO_ON_HOST;
    settings->options.video_decoder = names[settings->video_place];
    return forced ? backend->video->check(err) : FOVEA_OK;
}

fovea_status fv_open_backend(const fovea_options *options, const fv_backend_ops *gpu,
                             fv_device_settings *settings, fv_backend **backend, fovea_error *err)
{
    *settings = (fv_device_settings){.options = *options};
    const int device = fv_parse_device(options->device);
    const bool automatic = device == FV_DEVICE_AUTO, cpu = device == FV_DEVICE_CPU;

    fovea_error no_gpu = {0};
    *backend = cpu ? NULL : open_gpu(options, gpu, settings, &no_gpu);
    if (!*backend && !cpu && !automatic)
        return fv_fail(err, no_gpu.status, "cannot use device %s: %s", options->device, no_gpu.message);
    if (!*backend) {
        snprintf(settings->name, sizeof settings->name, "cpu");
        if (!(*backend = open_with(&fv_cpu_backend, 0, FV_F32, options, settings, err)))
            return err->status;
    }

    const char *why = !automatic      ? "as asked"
                      : no_gpu.status ? "since no GPU is usable: "
                                      : "the first GPU found";
    snprintf(settings->choice, sizeof settings->choice, "%s (%.64s), %s%s", settings->name, (*backend)->name,
             why, no_gpu.status ? no_gpu.message : "");
    settings->options.device = settings->name;
    settings->options.kernels = (*backend)->kernels;
    FV_TRY(place_videos(*backend, settings, err));
    return place_jpegs(*backend, settings, err);
}
