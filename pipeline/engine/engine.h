/* An engine is one model on a device, and a device is the modules below, which all its engines share. They
 * are set as it opens and never replaced; each guards its own state.
 *
 *     api.c        the entry points of fovea.h
 *     lifecycle/   opening, warming up and closing
 *     measure/     timing the encoder, and the losses of quantized layers
 *     plan/        from a request to a job, by its files' headers
 *     schedule/    which segment is decoded and encoded when, and the threads that do it
 *     decode/      from a segment's payloads to pixels
 *     device/      a batch's upload, computation and download
 *     job/         the records of a job, its items and their segments
 *     settings/    from the user's options to models, a device and sizes
 *
 * Each uses only those below it, and only the first three see these structs. */
#ifndef FV_PIPELINE_ENGINE_ENGINE_H
#define FV_PIPELINE_ENGINE_ENGINE_H

#include "pipeline/engine/schedule/scheduler.h"

typedef struct fv_device fv_device;

struct fovea_engine {
    fv_device *device;
    char *model_name;
    fv_model *model;
    fv_text_side *text;              /* null unless it is loaded */
    uint8_t digest[FV_DIGEST_BYTES]; /* of the vision tower */
    uint8_t text_digest[FV_DIGEST_BYTES], classifier_digest[FV_DIGEST_BYTES];
    fv_model_settings settings;
    struct fv_description *description;
};

struct fv_device {
    char *keep_layers; /* a copy of the options', to which the settings point */
    fv_backend *backend;
    fv_device_settings settings;
    fv_fault fault;
    fv_budget *budget;
    fv_encoder *encoder;
    fv_sessions *sessions;
    fv_scheduler *scheduler;

    atomic_int open_engines; /* the last to close frees them all, and the device */
    int engine_count;
    fovea_engine engines[];
};

#define FV_FOR_EACH_ENGINE(engine, device)                                                                   \
    for (fovea_engine * (engine) = (device)->engines; (engine) < (device)->engines + (device)->engine_count; \
         (engine)++)

#endif
