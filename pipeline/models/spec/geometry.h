/* What a model's processor does to a picture's size. */
#ifndef FV_PIPELINE_MODELS_SPEC_GEOMETRY_H
#define FV_PIPELINE_MODELS_SPEC_GEOMETRY_H

#include "pipeline/models/spec/info.h"
#include "pipeline/resize/taps.h"

typedef struct fv_sizing {
    int width, height;              /* of the upright source */
    int64_t min_pixels, max_pixels; /* the bounds in effect; a fixed-size model ignores them */
    /* For a frame of a clip, `frames` counts the clip's frames before padding, and `total_pixels` bounds them
     * together, or is 0. The caller takes the defaults of all three bounds from fv_clip_info. For a still
     * picture, `frames` is 0. */
    int frames;
    int64_t total_pixels;
    bool stretch; /* a model that would crop takes the whole picture instead; others ignore it */
    int size[2];  /* unless zero, the whole picture gets this width and height, which are whole patches */
} fv_sizing;

/* How one segment is resized, and how many rows it has in the tower and in the result. */
typedef struct fv_geometry {
    fv_axis x, y;
    fv_filter filter;
    int sample_bytes;            /* as in fv_model_info */
    int grid_width, grid_height; /* patches, before merging */
    int rows;                    /* in the tower, prefix included */
    int tokens;                  /* rows of `tokens` */
} fv_geometry;

/* Follows transformers, whose rounding can leave a thin picture somewhat above max_pixels. */
fovea_status fv_model_geometry(const fv_model *model, const fv_sizing *sizing, fv_geometry *geometry,
                               fovea_error *err);

/* The size of a hidden state, for a segment that has `rows` in the tower. */
int fv_state_rows(const fv_model *model, int state, int rows);
int fv_state_cols(const fv_model *model, int state);

#endif
