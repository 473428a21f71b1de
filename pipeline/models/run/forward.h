/* The forward pass, for every family and every back end. */
#ifndef FV_PIPELINE_MODELS_RUN_FORWARD_H
#define FV_PIPELINE_MODELS_RUN_FORWARD_H

#include "pipeline/models/run/segment.h"
#include "pipeline/models/run/workspace.h"

/* The arguments of one pass over a batch. Everything is borrowed. */
typedef struct fv_pass {
    const fv_model *model;
    const fv_backend_ops *ops;
    fv_stream *stream;
    const fv_workspace *workspace;
    fv_linear *const *layers;    /* packed, in the model's order */
    const fv_segments *segments; /* the usual ones; null if every block attends within windows */
    const fv_segments *sized;    /* the others, which follow them */
    int rows, usual_rows;        /* at level 0 */
    int windows;                 /* used only where segments differ in size */
    const int32_t *last_rows;    /* on the device: one for each text */
    fv_tower_extras extras;
} fv_pass;

/* Queues everything from the patch embedding to the tokens, which is what a graph holds. The patches must be
 * in the patch layer's input, and their positions in the residual stream. A text tower starts from the
 * embeddings there. */
void fv_run_layers(const fv_pass *p);

/* Queues the head, which turns the tokens of each span into a row of `pooled`. */
void fv_run_head(const fv_pass *p, const fv_span *spans, int count);

/* Queues the classifier, which turns them into a row of logits. `jobs` has room for two for each span. */
void fv_run_classifier(const fv_pass *p, const fv_span *spans, int count, fv_output_job *jobs);

#endif
