/* From the user's options to a device, and to sizes that suit it. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_SETTINGS_H
#define FV_PIPELINE_ENGINE_SETTINGS_SETTINGS_H

#include <fovea/fovea.h>

#include "pipeline/models/model.h"

enum { FV_MAX_BATCHES = 3 };

/* What a batch holds, or may hold. The areas are in bytes of device memory. */
typedef struct fv_load {
    int segments, patches, rows;
    int moving_patches; /* those of videos */
    size_t input, scratch, output;
} fv_load;

typedef struct fv_settings {
    fovea_options options; /* with every default filled in; the strings are those below, or static */
    char device[16];
    char device_choice[640];
    bool device_jpeg;

    fv_load capacity;     /* of a batch; its first segment alone may exceed `patches` */
    size_t resized_bytes; /* of a batch's frames */
    int batches;          /* in flight at once */
    int graph_rows;
    size_t chunk_bytes; /* of the batches' conveyors */
    int copy_threads;
} fv_settings;

/* Checks what can be checked before a model is fetched or a device opened. */
fovea_status fv_check_options(const fovea_options *options, fovea_error *err);

/* Finds, opens and quantizes the model of checked options. Close it even if this fails. */
fovea_status fv_open_model(const fovea_options *options, fv_model **model, fovea_error *err);

/* Opens the device that the options ask for. `gpu`, unless null, takes the place of the CUDA module. */
fovea_status fv_open_device(const fovea_options *options, const fv_backend_ops *gpu, fv_settings *settings,
                            fv_backend **backend, fovea_error *err);

/* Fills in the rest of the settings that fv_open_device began. */
fovea_status fv_fit_settings(fv_settings *settings, const fv_backend *backend, const fv_model *model,
                             fovea_error *err);

/* The bounds on a resized picture for a request that sets none. */
fv_sizing fv_default_sizing(const fv_settings *settings, const fv_model *model);

#endif
