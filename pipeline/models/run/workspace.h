/* A tower's one allocation of device memory, which holds its activations and its constant tables. */
#ifndef FV_PIPELINE_MODELS_RUN_WORKSPACE_H
#define FV_PIPELINE_MODELS_RUN_WORKSPACE_H

#include "pipeline/models/run/tables.h"
#include "pipeline/models/run/windows.h"

typedef struct fv_workspace fv_workspace;

size_t fv_workspace_bytes(const fv_model *m, fv_dtype activations, fv_pass_capacity capacity);

/* Returns null on failure. The model and the back end must outlive the workspace. */
fv_workspace *fv_workspace_create(const fv_model *m, fv_backend *backend, fv_pass_capacity capacity,
                                  fovea_error *err);
/* Computes the tables and uploads them. It is a step of its own, so that layers can be packed meanwhile. */
fovea_status fv_workspace_load_tables(fv_workspace *w, fovea_error *err);
void fv_workspace_destroy(fv_workspace *w);

/* The most rows that a layer's input can have. */
int fv_most_layer_rows(const fv_model *m, const fv_layer *layer, fv_pass_capacity capacity);

/* ---- Views. All of them point to device memory. ---- */

/* The residual stream, at a level, of a batch that has `rows` at level 0. */
fv_matrix fv_workspace_residual(const fv_workspace *w, int rows, int level);

/* A dense matrix that starts `offset` elements into the scratch area. That area is reused for everything that
 * lives no longer than half a block, and has room for four times the residual stream. */
fv_matrix fv_workspace_scratch(const fv_workspace *w, size_t offset, int rows, int cols);
/* The start of the scratch area, shaped as the input of the model's layer number `layer`. */
fv_matrix fv_workspace_layer_input(const fv_workspace *w, int layer, int rows);

/* The results, with as many rows as the capacity allows. Without mergers, `tokens` is the residual stream.
 * `pooled` has a row for each segment, and exists only if the model has a head. */
fv_matrix fv_workspace_tokens(const fv_workspace *w);
fv_matrix fv_workspace_pooled(const fv_workspace *w);
/* A classifier's row for each segment. They lie in the scratch area, behind that layer's input, and are
 * followed by a spare row. */
fv_matrix fv_workspace_logits(const fv_workspace *w);

/* As in fv_rope. It is null for a model without RoPE. */
float *fv_workspace_cos_sin(const fv_workspace *w);
const fv_tables *fv_workspace_tables(const fv_workspace *w);
const fv_window_tables *fv_workspace_windows(const fv_workspace *w);

#endif
