/* The values of all settings. settings.c describes each, and load.h says where they come from. */
#ifndef FV_CONFIG_CONFIG_H
#define FV_CONFIG_CONFIG_H

#include <fovea/fovea.h>

#include "base/error.h"

/* Owns its strings. A null string or a zero leaves the choice to the engine or the server. */
typedef struct fv_config {
    /* The engine's: see fovea_options. */
    char *model, *device, *precision, *kernels, *jpeg_decoder, *video_decoder;
    int64_t threads, decode_threads, batch_patches, max_pixels, max_source_pixels;
    int64_t decode_bytes, staging_bytes, video_decoder_bytes;
    double batch_wait_ms, watchdog_ms;
    char *keep_layers, *fault;
    bool quantize_activations, text_tower;
    double max_video_seconds;
    int64_t max_video_frames, max_video_pixels, max_sampled_frames;

    /* The server's. */
    char *models;
    char *bind, *http, *api, *api_key_file, *log_level, *log_format, *curve_key, *curve_clients;
    bool insecure, allow_priority;
    int64_t io_threads, max_connections, max_pending, max_items, max_request_bytes, queue_bytes, cache_bytes;
    bool shm, shm_any_user;
    char *shm_socket;
    int64_t shm_bytes;
    double stall_timeout_ms, drain_timeout_ms;
} fv_config;

/* Gives the process's log its level and format. */
void fv_set_up_log(const fv_config *config);

/* The engine's share of the settings. Borrows the strings. */
fovea_options fv_engine_options(const fv_config *config);

#endif
