/* Settings. Each has one key, which serves in the YAML file, as FOVEA_KEY in the environment, as --key and
 * in --set KEY=VALUE; later sources in that list win. */
#ifndef FV_CONFIG_CONFIG_H
#define FV_CONFIG_CONFIG_H

#include <stdio.h>

#include "base/error.h"

/* Owns its strings. A null string or a zero leaves the choice to the engine or the server. */
typedef struct fv_config {
    /* The engine's: see fovea_options. */
    char *model, *device, *precision, *kernels, *jpeg_decoder;
    int64_t threads, decode_threads, batch_patches, max_pixels, max_source_pixels;
    int64_t decode_bytes, staging_bytes;
    double batch_wait_ms, watchdog_ms;
    char *keep_layers, *fault;
    bool quantize_activations;
    int64_t max_video_seconds, max_video_frames, max_video_pixels, max_sampled_frames;

    /* The server's. */
    char *bind, *http, *log_level, *log_format, *curve_key, *curve_clients;
    bool insecure, allow_priority;
    int64_t io_threads, max_connections, max_pending, max_items, max_request_bytes, queue_bytes, cache_bytes;
    bool shm, shm_any_user;
    char *shm_socket;
    int64_t shm_bytes;
    double stall_timeout_ms, drain_timeout_ms;
} fv_config;

/* Which keys have flags. A file, the environment and --set may hold any key in either scope. */
typedef enum fv_config_scope {
    FV_CONFIG_ENGINE, /* commands that load a model; leaves --max-pixels to them, as a request's option */
    FV_CONFIG_SERVER, /* every key */
} fv_config_scope;

/* Fills `config` from the defaults, the file that --config or FOVEA_CONFIG names, the environment and the
 * flags among argv[1] to argv[*argc - 1], up to any "--". Removes the flags that it knows from argv, and
 * leaves the others, in order. Call fv_config_free afterwards, even on failure. */
fovea_status fv_config_load(fv_config *config, fv_config_scope scope, int *argc, char **argv,
                            fovea_error *err);
void fv_config_free(fv_config *config);

/* The key that `misspelt` is closest to, or null if none is close. */
const char *fv_config_suggest(const char *misspelt);

#endif
