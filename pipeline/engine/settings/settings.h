/* The options with their defaults filled in, and the sizes that follow from them. A device has one or more
 * models, and a model has a vision tower and perhaps a text tower. Each of the three has its settings, which
 * do not change once the device is open, so any thread may read them. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_SETTINGS_H
#define FV_PIPELINE_ENGINE_SETTINGS_SETTINGS_H

#include <fovea/fovea.h>

#include "base/ranges.h"
#include "pipeline/models/model.h"

enum { FV_MAX_BATCHES = 3, FV_MAX_TOWERS = 2 * FV_MODELS_HIGH };

/* Who decodes the JPEGs that both the host and the device could. The pixels are the same. */
typedef enum fv_jpeg_place { FV_JPEG_ON_HOST, FV_JPEG_ON_DEVICE, FV_JPEG_WHERE_FASTER } fv_jpeg_place;

/* The same for video. Where it is faster, the host decodes whatever finds no session free. */
typedef enum fv_video_place { FV_VIDEO_ON_HOST, FV_VIDEO_ON_DEVICE, FV_VIDEO_WHERE_FASTER } fv_video_place;

/* What a batch holds, or may hold. */
typedef struct fv_batch_usage {
    int segments, patches, rows;
    int pictures; /* the tower's segments, in which each crop counts. `segments` bounds them too */
    int video_patches;
    int jpegs;                     /* frames for the device to decode; not bounded */
    size_t input, scratch, output; /* bytes of device memory */
} fv_batch_usage;

typedef struct fv_device_settings fv_device_settings;

/* A batch holds segments of one tower. */
typedef struct fv_tower_settings {
    const fv_device_settings *device;
    const fv_model *model;
    int index, model_index; /* among those of the device */
    bool is_text;

    fv_batch_usage capacity; /* of a batch; its first segment alone may exceed `patches` */
    int short_patches;       /* of a batch that others wait for: see schedule/shares.h */
    size_t staging_bytes;    /* as in the options */
    size_t resized_bytes;    /* of a batch's frames */
    int graph_rows;
} fv_tower_settings;

typedef struct fv_model_settings {
    fovea_options options; /* its strings last as long as the device */
    const fv_device_settings *device;
    int index; /* among the device's models */
    const fv_model *model;
    const fv_model_info *model_info;
    fv_tower_settings vision_tower;

    const fv_text_side *text; /* null unless it is loaded */
    fv_tower_settings text_tower;
    fovea_error text_refusal; /* what a text gets otherwise */
} fv_model_settings;

struct fv_device_settings {
    fovea_options options; /* with those defaults filled in that depend on no single model */
    char name[16], choice[640];
    bool host_memory; /* the back end computes in the host's memory, so nothing is uploaded */
    fv_jpeg_place jpeg_place;
    fv_video_place video_place;

    const fv_tower_settings *towers[FV_MAX_TOWERS];
    int tower_count, model_count;

    /* The towers take turns in the same buffers, so each of these is the most that any of them needs. */
    int batch_segments;
    size_t input_bytes, scratch_bytes, output_bytes, resized_bytes;
    size_t logit_bytes; /* of a batch, with their padding */
    size_t chunk_bytes; /* of the batches' pinned transfers */

    int batches; /* in flight at once */
    int copy_threads;

    /* For video on the device, and otherwise 0. */
    int sessions;
    size_t session_bytes; /* the most that each holds */
    size_t frame_pool_bytes, largest_block;
};

/* Fills in the rest of the settings that fv_open_backend began. `parameters` counts those of every tower. */
void fv_fit_device(fv_device_settings *device, const fv_backend *backend, int64_t parameters);

/* Then adds a model, of whose settings `model`, `text` and `text_refusal` are set, and makes room for it in
 * the device's sizes. A model's own sizes do not depend on the others. */
fovea_status fv_fit_model(fv_model_settings *settings, fv_device_settings *device, const fv_backend *backend,
                          fovea_error *err);

/* The bounds on a resized picture for a request that sets none. */
fv_sizing fv_default_sizing(const fv_model_settings *settings);

#endif
