/* A model on a device. One thread at a time may use it. */
#ifndef FV_PIPELINE_MODELS_RUN_TOWER_H
#define FV_PIPELINE_MODELS_RUN_TOWER_H

#include "pipeline/models/run/segment.h"

typedef struct fv_tower fv_tower;

typedef struct fv_tower_limits {
    int max_rows, max_segments; /* of one batch */
    int graph_rows;             /* batches up to this size replay a graph, where the back end has them */
    int threads;                /* for packing the weights */
} fv_tower_limits;

/* The device memory for activations and tables. The back end's `memory_used` reports that of the layers. */
size_t fv_tower_arena_bytes(const fv_model *model, fv_dtype activations, const fv_tower_limits *limits);

/* Packs the weights and allocates the workspace. The model and the back end must outlive the tower. */
fovea_status fv_tower_load(const fv_model *model, fv_backend *backend, const fv_tower_limits *limits,
                           fv_tower **tower, fovea_error *err);
/* Records the graphs for small batches on the stream that fv_tower_encode will use. */
fovea_status fv_tower_record(fv_tower *tower, fv_stream *stream, fovea_error *err);
void fv_tower_destroy(fv_tower *tower);

/* Places a batch's segments end to end, and adds their tables to the upload, in which each segment takes at
 * most fv_tower_staging_size bytes. A text's tables are its whole input: its tokens' embeddings. */
size_t fv_tower_staging_size(const fv_model *model, const fv_geometry *geometry);
void fv_tower_stage(const fv_tower *tower, fv_segment *segments, int count, fv_staging *staging);

/* Queues everything from patchify, or from a text's embeddings, to the last layer. */
void fv_tower_encode(fv_tower *tower, fv_stream *stream, const fv_segment *segments, int count,
                     fv_tower_extras extras);

/* An output job whose `in` and `mean` give a segment's result. The result lasts until the next
 * fv_tower_encode. */
fv_output_job fv_tower_result(const fv_tower *tower, const fv_segment *segment, bool pooled);
/* The same for its logits, if the extras asked for them. Zeros pad them to FV_COLUMN_MULTIPLE. */
fv_output_job fv_tower_logits(const fv_tower *tower, const fv_segment *segment);
/* The same for a hidden state, which lasts only while `read_state` is called for it. */
fv_output_job fv_tower_state(const fv_tower *tower, const fv_segment *segment, int state);

/* ---- What quantization costs each layer, for a model that was quantized with `measure` ---- */

typedef struct fv_layer_loss {
    char name[FV_LAYER_NAME_SIZE]; /* as keep_layers takes it */
    double error;                  /* of the tokens, when no other layer is quantized */
} fv_layer_loss;

/* From now on, each batch also runs once for every quantized layer. */
void fv_tower_start_losses(fv_tower *tower);
/* Reports those layers in order, over the batches so far. Writes up to `room`, and returns how many there
 * are. */
int fv_tower_losses(const fv_tower *tower, fv_layer_loss *losses, int room);

#endif
