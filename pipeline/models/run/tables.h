/* A tower's fp32 constants that no layer holds: positions, special tokens, RoPE's frequencies, the norms that
 * are not fused into a layer, and attention pooling's query. */
#ifndef FV_PIPELINE_MODELS_RUN_TABLES_H
#define FV_PIPELINE_MODELS_RUN_TABLES_H

#include "pipeline/models/run/layout.h"
#include "pipeline/models/spec/architecture.h"

typedef struct fv_norm_table {
    float *gain, *bias;
} fv_norm_table;

typedef struct fv_tables {
    float *positions;   /* [height][width][model's width], with the patch layer's bias added */
    float *trained;     /* the same on the checkpoint's own grid, for a request's size; may be `positions` */
    float *prefix_rows; /* [prefix][model's width]: the class token, then the registers */
    float *frequencies; /* [head_dim / 4] */
    float *query;       /* [heads][head_dim], already scaled */
    fv_norm_table first_norm, final_norm;
} fv_tables;

/* The width and height of `positions`. A fixed-size model's table is resampled to its grid as it loads; any
 * other's is resampled for each segment. */
fv_grid fv_position_grid(const fv_model *m);

fv_tables fv_tables_lay_out(const fv_model *m, fv_layout *layout);
/* The tables must lie in zeroed host memory. */
fovea_status fv_tables_fill(const fv_model *m, const fv_tables *tables, fv_dtype activations,
                            fovea_error *err);

#endif
