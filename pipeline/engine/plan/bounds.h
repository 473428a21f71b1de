/* A request's bounds on the size of resized pictures, and the fingerprint that follows from them. */
#ifndef FV_PIPELINE_ENGINE_PLAN_BOUNDS_H
#define FV_PIPELINE_ENGINE_PLAN_BOUNDS_H

#include "pipeline/engine/settings/settings.h"

typedef struct fv_bounds {
    fv_sizing picture, clip; /* `clip` is for the frames of a video */
    bool fast_decode;        /* a picture may be decoded smaller than it is stored */
} fv_bounds;

/* Checks the request's bounds, and fills in the model's defaults for those that it leaves out. */
fovea_status fv_resolve_bounds(const fv_model_settings *settings, const fovea_request *request,
                               fv_bounds *bounds, fovea_error *err);

/* The most patches that a request's size may have, or 0 if the model takes no size. */
int fv_most_size_patches(const fv_model_settings *settings);

/* Hashes the bounds together with `digest`, which is the model's. */
void fv_fingerprint(const fv_model_settings *settings, const uint8_t digest[FV_DIGEST_BYTES],
                    const fv_bounds *bounds, char fingerprint[FOVEA_FINGERPRINT_SIZE]);

#endif
