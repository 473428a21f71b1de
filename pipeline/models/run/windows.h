/* The tables behind window attention and Swin's patch merging. Partitioning, shifting and padding are all
 * expressed here as row numbers, so activations never move. */
#ifndef FV_PIPELINE_MODELS_RUN_WINDOWS_H
#define FV_PIPELINE_MODELS_RUN_WINDOWS_H

#include "pipeline/models/run/layout.h"
#include "pipeline/models/spec/architecture.h"

typedef struct fv_window_tables {
    /* For each level, the plain windows and the shifted ones. They are constant for a fixed-size model. Any
     * other model has only slots[0][0], which each batch rewrites. */
    fv_slot *slots[FV_MAX_LEVELS][2];

    /* Only for a fixed-size model. */
    int32_t *joins[FV_MAX_LEVELS]; /* the rows that `gather` joins on the way to the next level */
    float *bias[FV_MAX_DEPTH];     /* for each block, as in fv_window_args */
    void *padding[FV_MAX_DEPTH];   /* likewise */

    /* Only for a model whose segments differ in size. `live` is the batch's number of windows. It is set by a
     * copy on the device from `numbers`, which holds 0, 1, 2 and so on. */
    int32_t *live, *numbers;

    float *causal_mask; /* the bias of every head and block of a causal text tower, and otherwise null */
} fv_window_tables;

/* The most windows that a batch of `rows` can have at a level. For a fixed-size model the number is exact. */
int fv_most_windows(const fv_model *m, int rows, int max_segments, int level);

fv_window_tables fv_windows_lay_out(const fv_model *m, fv_pass_capacity capacity, fv_layout *layout);
/* Writes the constants. The tables must lie in zeroed host memory. */
void fv_windows_fill(const fv_model *m, const fv_window_tables *tables, fv_pass_capacity capacity,
                     fv_dtype activations);

/* For a model whose segments differ in size: the number of one segment's windows, and their slots. */
int fv_grid_windows(const fv_model *m, const fv_grid *grid);
void fv_fill_slots(const fv_model *m, const fv_grid *grid, fv_slot *slots);

#endif
