/* One picture, one temporal patch of a clip or one text, on its way through a tower. */
#ifndef FV_PIPELINE_MODELS_RUN_SEGMENT_H
#define FV_PIPELINE_MODELS_RUN_SEGMENT_H

#include "pipeline/models/spec/geometry.h"
#include "pipeline/text/tokens.h"

typedef struct fv_segment {
    fv_geometry geometry;
    const uint8_t *frames[FV_MAX_TEMPORAL]; /* resized RGB on the device; a still picture fills every entry */
    const fv_tokens *tokens; /* a text has these instead, in host memory; only fv_tower_stage reads them */

    /* fv_tower_stage sets these. They point into the staging's device side. */
    int place; /* among the batch's segments, in the order of their rows */
    fv_position_job position;
    const fv_slot *slots;
    const void *embeddings;  /* of a text; those of a batch lie end to end */
    const int32_t *last_row; /* likewise */
} fv_segment;

/* What a batch wants of a pass besides the tokens and the pooled vectors. None of it changes those. */
typedef struct fv_tower_extras {
    bool logits;
    /* Optional. It is called for each hidden state in turn, and may queue work that only reads the state. */
    void (*read_state)(void *context, int state);
    void *context;
} fv_tower_extras;

#endif
