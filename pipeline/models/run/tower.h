/* A tower's state, shared by the files that load it and run it. */
#ifndef FV_PIPELINE_MODELS_RUN_TOWER_H
#define FV_PIPELINE_MODELS_RUN_TOWER_H

#include "pipeline/models/spec/architecture.h"

enum { FV_ARENA_ALIGNMENT = 256 };

/* Makes room at the end of a block that is *bytes long, and returns its offset. */
static inline size_t fv_reserve(size_t *bytes, size_t room)
{
    const size_t at = *bytes;
    *bytes += FV_ROUND_UP(room, FV_ARENA_ALIGNMENT);
    return at;
}

/* ---- tables.c: the fp32 constants that no layer holds ---- */

typedef struct fv_norm_table {
    size_t gain, bias;
} fv_norm_table;

/* Offsets in floats. */
typedef struct fv_tables {
    int width, height; /* of the position table */
    size_t positions, prefix_rows, frequencies, query, floats;
    fv_norm_table first_norm, final_norm;
} fv_tables;

fv_tables fv_tables_layout(const fv_model *m);
/* `block` is host memory of layout->floats, zeroed. */
fovea_status fv_tables_fill(const fv_model *m, const fv_tables *layout, fv_dtype activations, float *block,
                            fovea_error *err);

/* ---- windows.c: who attends to whom, and who is joined with whom ---- */

/* Offsets in bytes. A fixed-size model's are constants; another's slots and `live` change with each batch. */
typedef struct fv_window_tables {
    size_t slots[FV_MAX_LEVELS][2]; /* plain and shifted */
    size_t joins[FV_MAX_LEVELS];
    size_t bias[FV_MAX_DEPTH], padding[FV_MAX_DEPTH];
    size_t live, numbers; /* `live` is set by a copy from the numbers 0, 1, 2... */
    size_t bytes;
} fv_window_tables;

/* The most windows that a batch of `rows` has at a level; for a fixed-size model, exactly. */
int fv_most_windows(const fv_model *m, int rows, int max_segments, int level);
fv_window_tables fv_windows_layout(const fv_model *m, int rows, int max_segments);
/* `block` is host memory of layout->bytes, zeroed. */
void fv_windows_fill(const fv_model *m, const fv_window_tables *layout, int rows, int max_segments,
                     fv_dtype activations, uint8_t *block);

/* For a model whose segments differ in size. */
int fv_grid_windows(const fv_model *m, const fv_grid *grid);
void fv_fill_slots(const fv_model *m, const fv_grid *grid, fv_slot *slots);

/* ---- pack.c ---- */

/* `format` is the layer's own, or that in which it is stored. */
fovea_status fv_pack_layer(const fv_model *m, const fv_layer *layer, fv_weight_format format,
                           fv_backend *backend, fv_linear **packed, fovea_error *err);

/* ---- losses.c: what quantization costs each layer ---- */

typedef struct fv_losses fv_losses;

/* For batches of up to `rows`. Sets t->losses, even if it fails. */
fovea_status fv_losses_create(fv_tower *t, int rows, fovea_error *err);
void fv_losses_destroy(fv_losses *losses);
/* Runs the batch with each layer quantized in turn, and waits for the stream. */
void fv_losses_measure(const fv_tower *t, fv_stream *s, int rows, int windows);

/* ---- The tower ---- */

struct fv_tower {
    const fv_model *model;
    fv_backend *backend;
    fv_tower_limits limits;
    fv_linear *layers[FV_MAX_LAYERS]; /* as in the model */
    fv_losses *losses;                /* null unless they are measured */

    /* All within `arena`. Whatever lives no longer than half a block takes turns in `work`. */
    void *arena, *residual, *work;
    fv_matrix tokens; /* the residual stream, unless there are mergers */
    fv_matrix pooled; /* a row for each segment, if there is a head */
    float *cos_sin, *constants;
    uint8_t *windows;
    fv_tables tables;
    fv_window_tables window_tables;

    fv_segments *segments;
    fv_span *spans; /* these three are host memory, for one batch */
    fv_patchify_job *patchify_jobs;
    fv_position_job *position_jobs;
    int span_count;

    fv_graph **graphs; /* graphs[i] runs (i + 1) * graph_step rows, once recorded; ends with null */
    int graph_count, graph_step;
};

static inline bool fv_has_head(const fv_model *m)
{
    return m->head.pooling != FV_POOL_FIRST && m->head.pooling != FV_POOL_MEAN;
}

/* The columns that `layer` reads, and the stride of a matrix in `work` that holds them. */
static inline int fv_input_cols(const fv_layer *layer)
{
    return FV_ROUND_UP(layer->inputs, FV_COLUMN_MULTIPLE);
}

static inline size_t fv_input_stride(const fv_layer *layer)
{
    return (size_t)FV_ROUND_UP(layer->inputs, 64);
}

/* ---- batch.c ---- */

/* The patches and positions of the batch in `spans`. */
void fv_write_inputs(const fv_tower *t, fv_stream *s, int rows);

/* ---- forward.c ---- */

/* Where a batch of `rows` begins: its patches, and the residual stream that holds their positions. */
fv_matrix fv_patches(const fv_tower *t, int rows);
fv_matrix fv_residual(const fv_tower *t, int rows, int level);
/* From those to tokens. This is what a graph holds. `windows` matters where segments differ in size. */
void fv_run_layers(const fv_tower *t, fv_stream *s, int rows, int windows);
/* From the tokens of the batch in `spans` to `pooled`. */
void fv_run_head(const fv_tower *t, fv_stream *s, int rows);

#endif
