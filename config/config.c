#include "config/config.h"

#include <string.h>

#include "base/log.h"

void fv_set_up_log(const fv_config *config)
{
    static const char *const levels[] = {"debug", "info", "warning", "error"};
    for (size_t i = 0; i < FV_COUNT(levels); i++) {
        if (!strcmp(config->log_level, levels[i]))
            fv_log_set_level((fv_log_level)i);
    }
    fv_log_set_json(!strcmp(config->log_format, "json"));
}

fovea_options fv_engine_options(const fv_config *config)
{
    return (fovea_options){
        .model = config->model,
        .device = config->device,
        .precision = config->precision,
        .kernels = config->kernels,
        .jpeg_decoder = config->jpeg_decoder,
        .threads = (int)config->threads,
        .decode_threads = (int)config->decode_threads,
        .batch_patches = (int)config->batch_patches,
        .batch_wait_ms = config->batch_wait_ms,
        .max_pixels = config->max_pixels,
        .max_source_pixels = config->max_source_pixels,
        .decode_bytes = (uint64_t)config->decode_bytes,
        .staging_bytes = (uint64_t)config->staging_bytes,
        .keep_layers = config->keep_layers,
        .quantize_activations = config->quantize_activations,
        .max_video_seconds = config->max_video_seconds,
        .max_video_frames = (int)config->max_video_frames,
        .max_video_pixels = config->max_video_pixels,
        .max_sampled_frames = (int)config->max_sampled_frames,
        .watchdog_ms = config->watchdog_ms,
        .fault = config->fault,
        .video_decoder = config->video_decoder,
        .video_decoder_bytes = (uint64_t)config->video_decoder_bytes,
        .text_tower = config->text_tower,
    };
}
