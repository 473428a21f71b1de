/* The options with their defaults filled in, and the sizes that follow from them, the model and the device.
 * They do not change once the engine is open, so any thread may read them. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_SETTINGS_H
#define FV_PIPELINE_ENGINE_SETTINGS_SETTINGS_H

#include <fovea/fovea.h>

#include "pipeline/models/model.h"

enum { FV_MAX_BATCHES = 3 };

/* Who decodes the JPEGs that both the host and the device could. The pixels are the same. */
typedef enum fv_jpeg_place { FV_JPEG_ON_HOST, FV_JPEG_ON_DEVICE, FV_JPEG_WHERE_FASTER } fv_jpeg_place;

/* The same for video. Where it is faster, the host decodes whatever finds no session free. */
typedef enum fv_video_place { FV_VIDEO_ON_HOST, FV_VIDEO_ON_DEVICE, FV_VIDEO_WHERE_FASTER } fv_video_place;

/* What a batch holds, or may hold. */
typedef struct fv_batch_usage {
    int segments, patches, rows;
    int video_patches;
    int jpegs;                     /* frames for the device to decode; not bounded */
    size_t input, scratch, output; /* bytes of device memory */
} fv_batch_usage;

typedef struct fv_settings {
    fovea_options options; /* its strings last as long as the engine */
    const fv_model *model;
    const fv_model_info *model_info;

    char device[16];
    char device_choice[640];
    bool host_memory; /* the back end computes in the host's memory, so nothing is uploaded */
    fv_jpeg_place jpeg_place;
    fv_video_place video_place;

    fv_batch_usage capacity; /* of a batch; its first segment alone may exceed `patches` */
    size_t resized_bytes;    /* of a batch's frames */
    int batches;             /* in flight at once */
    int graph_rows;
    size_t chunk_bytes; /* of the batches' pinned transfers */
    int copy_threads;

    /* For video on the device, and otherwise 0. */
    int sessions;
    size_t session_bytes; /* the most that each holds */
    size_t frame_pool_bytes, largest_block;
} fv_settings;

/* Fills in the rest of the settings that fv_open_backend began. The model must outlive them. */
fovea_status fv_fit_settings(fv_settings *settings, const fv_backend *backend, const fv_model *model,
                             fovea_error *err);

/* The bounds on a resized picture for a request that sets none. */
fv_sizing fv_default_sizing(const fv_settings *settings);

#endif
