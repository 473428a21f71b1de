/* A vision tower: what it does to a picture's size, and its forward pass on any back end. */
#ifndef FV_PIPELINE_MODELS_MODEL_H
#define FV_PIPELINE_MODELS_MODEL_H

#include "kernels/backend.h"
#include "pipeline/resize/taps.h"

/* ---- The checkpoint's description. Needs no device; read-only once open, so any thread may use it. ---- */

typedef struct fv_model fv_model;

/* The checkpoint's video processor. A model without one gets 2 fps and the bounds of its pictures. */
typedef struct fv_clip_info {
    /* Qwen2-VL's sampling: n is a multiple of `temporal`, and frame i is trunc(i * total / n). Otherwise it
     * is Qwen3-VL's: any n, spread from the first frame to the last. */
    bool strided;
    bool reports_seconds_per_grid; /* its language model needs second_per_grid_ts: temporal / sampled fps */
    double fps;
    int min_frames, max_frames;
    int64_t min_pixels, max_pixels;         /* of each frame; min_pixels may be 0 */
    int64_t min_total_pixels, total_pixels; /* of all frames together; 0 for no bound */
} fv_clip_info;

typedef struct fv_model_info {
    const char *family; /* "qwen3_vl", "dinov2" */
    int dim;            /* columns of `pooled` */
    int token_cols;     /* columns of `tokens`, deepstack included */
    int deepstack, merge, patch, temporal;
    int prefix;         /* special tokens in each segment */
    int rows_per_token; /* the tower has at least this many rows for each row of `tokens` */
    int sample_bytes;   /* of a resized picture: 1, or 4 where the reference resizes floats */
    bool pooled_by_default;
    bool fixed_size;                /* every picture becomes min_pixels = max_pixels */
    int64_t min_pixels, max_pixels; /* the checkpoint's bounds on a resized picture */
    fv_clip_info clip;
    int64_t parameters;
    fv_weight_format format; /* of the blocks' layers, those that are kept aside */
} fv_model_info;

/* Reads the configuration, and checks the name, type and shape of every tensor that it calls for. */
fovea_status fv_model_open(const char *folder, fv_model **model, fovea_error *err);
void fv_model_close(fv_model *model);
const fv_model_info *fv_model_describe(const fv_model *model);

/* ---- Low precision ---- */

typedef struct fv_quantization {
    fv_weight_format format; /* FV_WEIGHTS_FLOAT takes the checkpoint as it is, quantized or not */
    const char *keep;        /* null, or layers to leave alone: "blocks.0.*,*.down" */
    bool fake_inputs;        /* with NVFP4, round the layers' inputs too */
    bool measure;            /* load the original layers too, for fv_tower_losses */
} fv_quantization;

/* Decides how each layer will be loaded. Call it once, before the model is shared, hashed or loaded. */
fovea_status fv_model_quantize(fv_model *model, const fv_quantization *q, fovea_error *err);

/* Writes the tower of a model that fv_model_quantize has changed, in Model-Optimizer's layout. `folder` must
 * be absent or empty, and appears whole or not at all. */
fovea_status fv_model_write(const fv_model *model, const char *folder, int threads, fovea_error *err);

/* ---- Identity and geometry ---- */

enum { FV_DIGEST_BYTES = 32 };

/* Hashes the tower's weights and every setting that shapes its results, other than the bounds on pixels.
 * Independent of path, sharding and whatever else the checkpoint holds. Reads every weight. */
fovea_status fv_model_digest(const fv_model *model, int threads, uint8_t digest[FV_DIGEST_BYTES],
                             fovea_error *err);

typedef struct fv_sizing {
    int width, height;              /* of the upright source */
    int64_t min_pixels, max_pixels; /* in effect; a fixed-size model ignores them */
    /* For a frame of a clip: their number before padding, and their bound together, or 0. The three bounds
     * then default to fv_clip_info's. `frames` is 0 for a still picture. */
    int frames;
    int64_t total_pixels;
    bool stretch; /* a model that would crop takes the whole picture instead; others ignore it */
} fv_sizing;

/* What becomes of one segment. */
typedef struct fv_geometry {
    fv_axis x, y;
    fv_filter filter;
    int sample_bytes;            /* as in fv_model_info */
    int grid_width, grid_height; /* patches, before merging */
    int rows;                    /* in the tower, prefix included */
    int tokens;                  /* rows of `tokens` */
} fv_geometry;

/* Follows the reference, whose rounding can leave a thin picture somewhat above max_pixels. */
fovea_status fv_model_geometry(const fv_model *model, const fv_sizing *sizing, fv_geometry *geometry,
                               fovea_error *err);

/* ---- The model on a device. One thread at a time. ---- */

typedef struct fv_tower fv_tower;

typedef struct fv_tower_limits {
    int max_rows, max_segments; /* of one batch */
    int graph_rows;             /* batches up to this size replay a graph, where the back end has them */
    int threads;                /* for packing the weights */
} fv_tower_limits;

typedef struct fv_segment {
    fv_geometry geometry;
    const uint8_t *frames[FV_MAX_TEMPORAL]; /* resized RGB on the device; a still picture fills every slot */
    fv_position_job position;               /* set by fv_tower_stage, like the next */
    const fv_slot *slots;
} fv_segment;

/* Device memory for activations and tables; the layers' is the back end's to tell. */
size_t fv_tower_arena_bytes(const fv_model *model, fv_dtype activations, const fv_tower_limits *limits);

/* Packs the weights and allocates the arena. The model and the back end must outlive the tower. */
fovea_status fv_tower_load(const fv_model *model, fv_backend *backend, const fv_tower_limits *limits,
                           fv_tower **tower, fovea_error *err);
/* Records the graphs for small batches on the stream that fv_tower_encode will use. */
fovea_status fv_tower_record(fv_tower *tower, fv_stream *stream, fovea_error *err);
void fv_tower_destroy(fv_tower *tower);

/* Adds a segment's tables to the upload, and places it at `first_row`: segments lie end to end from 0. */
size_t fv_tower_staging_size(const fv_model *model, const fv_geometry *geometry);
void fv_tower_stage(const fv_tower *tower, fv_segment *segment, int first_row, fv_staging *staging);

/* Queues everything from patchify to the last layer. */
void fv_tower_encode(fv_tower *tower, fv_stream *stream, const fv_segment *segments, int count);

/* An emit job with `in` and `mean` set to a segment's result, which lasts until the next fv_tower_encode. */
fv_output_job fv_tower_result(const fv_tower *tower, const fv_segment *segment, bool pooled);

typedef struct fv_layer_loss {
    char name[24]; /* as `keep` takes it */
    double error;  /* of the tokens, when no other layer is quantized */
} fv_layer_loss;

/* Under `measure`, each batch from now on also runs once for every quantized layer. */
void fv_tower_start_losses(fv_tower *tower);
/* Those layers, in order, over the batches so far. Writes up to `room`, and returns how many there are. */
int fv_tower_losses(const fv_tower *tower, fv_layer_loss *losses, int room);

#endif
