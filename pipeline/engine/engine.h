/* An engine is the modules below. They are set as it opens and never replaced; each guards its own state.
 *
 *     api.c        the entry points of fovea.h
 *     lifecycle/   opening, warming up and closing
 *     measure/     timing the encoder, and the losses of quantized layers
 *     plan/        from a request to a job, by its files' headers
 *     schedule/    which segment is decoded and encoded when, and the threads that do it
 *     decode/      from a segment's payloads to pixels
 *     device/      a batch's upload, computation and download
 *     job/         the records of a job, its items and their segments
 *     settings/    from the user's options to a model, a device and sizes
 *
 * Each uses only those below it, and only the first three see this struct. */
#ifndef FV_PIPELINE_ENGINE_ENGINE_H
#define FV_PIPELINE_ENGINE_ENGINE_H

#include "pipeline/engine/schedule/scheduler.h"

struct fovea_engine {
    char *model_name, *keep_layers; /* copies of the options' strings, to which the settings point */
    fv_model *model;
    uint8_t digest[FV_DIGEST_BYTES]; /* of the model */
    fv_backend *backend;
    fv_settings settings;
    fv_fault fault;
    fv_budget *budget;
    fv_encoder *encoder;
    fv_sessions *sessions;
    fv_scheduler *scheduler;
    struct fv_description *description;
};

#endif
