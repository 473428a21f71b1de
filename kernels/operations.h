/* The arguments of the back ends' operations, and what each must compute. reference/ spells it out in C.
 *
 * Pointers are to device memory unless marked "host". An item's results never depend on which other rows
 * share the call, on where it lies among them, or on what those rows hold, be it NaN. */
#ifndef FV_KERNELS_OPERATIONS_H
#define FV_KERNELS_OPERATIONS_H

#include "base/dtype.h"
#include "kernels/pixels.h"

/* ---- Activations ---- */

enum { FV_COLUMN_MULTIPLE = 8 }; /* every matrix's `cols` and `stride` are multiples of this */

/* Row-major and 16-byte aligned. Strides that are multiples of 64 are fastest. */
typedef struct fv_matrix {
    void *data;
    fv_dtype dtype; /* the back end's `activations` type */
    int rows, cols;
    size_t stride; /* elements */
} fv_matrix;

/* Rows `first` to `first + count` of `m`. */
FV_INLINE fv_matrix fv_matrix_rows(fv_matrix m, int first, int count)
{
    m.data = (char *)m.data + (size_t)first * m.stride * fv_dtype_size(m.dtype);
    m.rows = count;
    return m;
}

/* ---- Normalisation ---- */

typedef enum fv_norm_kind { FV_NORM_NONE, FV_NORM_LAYER, FV_NORM_RMS } fv_norm_kind;

typedef struct fv_norm {
    fv_norm_kind kind;
    float epsilon;
    const float *gain, *bias; /* one per column; bias may be null */
} fv_norm;

/* ---- Linear layers: out = [out +] rotate(activate(norm(in) W' + bias)) ---- */

typedef enum fv_activation {
    FV_IDENTITY,
    FV_GELU_ERF, /* in 16 bits, a back end may use the tanh form */
    FV_GELU_TANH,
    FV_GELU_QUICK, /* x sigmoid(1.702 x) */
    FV_SWIGLU,     /* column i of the result is silu(column 2i) * column 2i+1: it is half as wide */
} fv_activation;

typedef struct fv_linear fv_linear; /* a layer, packed the way its back end likes */

/* How a layer's weights come, and stay in memory. minifloat.h defines the small numbers. */
typedef enum fv_weight_format {
    FV_WEIGHTS_FLOAT,
    /* E4M3, times a scale for each row. The input follows suit: after the norm, each of its rows is divided
     * by its largest magnitude over 448 and rounded to E4M3, and the product is scaled back. */
    FV_WEIGHTS_FP8,
    /* E2M1, the even column in the low half of a byte, times an E4M3 scale for each block of a row, times one
     * for the tensor. Rows are stored as whole blocks. They are expanded on use. */
    FV_WEIGHTS_NVFP4,
} fv_weight_format;

/* Host memory, dense and row-major, perhaps unaligned: a tensor as it lies in a checkpoint. */
typedef struct fv_weight_rows {
    const void *data;
    fv_dtype dtype; /* FV_WEIGHTS_FLOAT */
    int rows;
    const void *scales; /* FV_WEIGHTS_FP8: a float for each row. FV_WEIGHTS_NVFP4: a byte for each block. */
    float tensor_scale; /* FV_WEIGHTS_NVFP4 */
} fv_weight_rows;

/* All host memory, and needed only during linear_pack. Zero weights pad the input's width, and the result's,
 * up to FV_COLUMN_MULTIPLE; padding in the input must be finite. */
typedef struct fv_linear_spec {
    int inputs, outputs;     /* W is outputs x inputs, before padding or gating */
    fv_weight_rows parts[3]; /* stacked, they are W; unused ones have no rows */
    const float *bias;       /* optional, by stacked row */
    const float *scale;      /* optional, by stacked row: multiplies the row and its bias (LayerScale) */
    const int *order;        /* optional: output i is stacked row order[i] */
    fv_norm norm;            /* with one, `inputs` needs no padding */
    fv_activation activation;
    fv_weight_format format; /* of every part; one of the back end's `weight_formats` */
    /* With FV_WEIGHTS_NVFP4: after the norm, each input row goes through fake quantization, with its own
     * largest magnitude for `amax`. */
    bool fake_inputs;
} fv_linear_spec;

/* The width of the matrix that the layer writes. */
FV_INLINE int fv_linear_width(const fv_linear_spec *spec)
{
    const int width = spec->activation == FV_SWIGLU ? spec->outputs / 2 : spec->outputs;
    return FV_ROUND_UP(width, FV_COLUMN_MULTIPLE);
}

/* Turns each adjacent pair (a, b) among a row's first `cols` columns into (a cos - b sin, b cos + a sin).
 * Column c finds its cosine at turns[row * head_dim + c % head_dim], and its sine just after. */
typedef struct fv_rope {
    const float *cos_sin; /* null for none */
    int cols, head_dim;   /* multiples of 8 */
} fv_rope;

/* A call has at most one of: an activation in its layer, a rotation, `accumulate`. */
typedef struct fv_linear_args {
    fv_matrix in, out; /* distinct */
    bool accumulate;   /* the residual connection */
    fv_rope rope;
    /* Optional: the layer of the very next `linear` call, which will read `out` unchanged and say that it was
     * `norm_prepared`. A back end may then begin that layer's norm here, which saves a pass. Only a call with
     * no norm, activation or rotation may have a reader. */
    const fv_linear *next_layer;
    bool norm_prepared;
} fv_linear_args;

/* ---- Attention: softmax(scale Q K') V within each segment ---- */

enum { FV_MAX_HEAD_DIM = 80 };

/* Rows that attend to each other: a picture, or a pair of frames. */
typedef struct fv_span {
    int first, rows;
} fv_span;

/* Rows outside every span are left as they are. */
typedef struct fv_attention_args {
    fv_matrix qkv; /* columns are [3][heads][head_dim] */
    fv_matrix out; /* columns are [heads][head_dim] */
    int head_dim;  /* a multiple of 8, at most FV_MAX_HEAD_DIM */
    float scale;   /* positive */
    /* Zero, or a promise that the spans all have this many rows and lie end to end from row 0. It may select
     * other arithmetic, and lets the rows after the last span be overwritten. */
    int uniform_rows;
} fv_attention_args;

/* ---- Attention within many small windows: softmax(scale Q K' + bias + mask) V ---- */

enum { FV_MAX_WINDOW = 256 };

/* Element d of head h in row r is data[r * row_stride + h * head_stride + d], of the back end's `activations`
 * type. Each head's row starts at a multiple of 16 bytes, and `row_stride` is under 2^29. */
typedef struct fv_heads {
    void *data;
    size_t row_stride, head_stride;
} fv_heads;

/* A place in a window: which row is there, and the region that it belongs to. A score between different
 * regions gets FV_GROUP_MASK added, as in Swin's shifted windows. */
typedef int32_t fv_slot;

enum {
    FV_NO_ROW = -1,      /* nobody is there, and nobody attends to it */
    FV_PADDING_ROW = -2, /* has the `padding` key and value, and no result */
    FV_MASK_GROUPS = 16,
    FV_GROUP_MASK = -100,
};

FV_INLINE fv_slot fv_make_slot(int row, int region)
{
    return row * FV_MASK_GROUPS + region;
}

FV_INLINE int fv_slot_group(fv_slot slot)
{
    return slot & (FV_MASK_GROUPS - 1);
}

FV_INLINE int fv_slot_row(fv_slot slot)
{
    return (slot - fv_slot_group(slot)) / FV_MASK_GROUPS;
}

/* A row is in at most one slot. Rows in none are left as they are. */
typedef struct fv_window_args {
    fv_heads q, k, v, out;
    int heads, head_dim; /* as in fv_attention_args */
    float scale;
    int size;             /* slots in a window, from 1 to FV_MAX_WINDOW */
    int count;            /* of windows */
    const int32_t *live;  /* optional: only this many of them exist, which a graph reads as it replays */
    const fv_slot *slots; /* [count][size]; if null, window w is the `size` rows from w * size on */
    const void *padding;  /* if a slot calls for it: [key, value][heads][head_dim], typed like `k` */
    const float *bias;    /* optional and finite: [bias_heads][query slot][key slot] */
    int bias_heads;       /* head h takes number h % bias_heads */
    bool constant_bias;   /* no earlier operation writes it, so it may be read while they run */
} fv_window_args;

/* ---- Pooling and merging ---- */

/* One learned query attends to each span's rows, which gives one row of `out`: SigLIP's head. */
typedef struct fv_attention_pool_args {
    fv_matrix kv;       /* columns are [2][heads][head_dim] */
    fv_matrix out;      /* columns are [heads][head_dim] */
    const float *query; /* [heads][head_dim], already scaled */
    int head_dim;       /* as in fv_attention_args */
} fv_attention_pool_args;

/* Row r of `out` is n = out.cols / in.cols rows of `in` side by side: rows[r * n] and those after it.
 * FV_NO_ROW gives zeros. */
typedef struct fv_gather_args {
    fv_matrix in, out; /* distinct */
    const int32_t *rows;
} fv_gather_args;

/* ---- NVFP4 fake quantization ---- */

/* Rounds every value to NVFP4 and back, as fv_nvfp4_step and fv_nvfp4_round in minifloat.h do. Blocks restart
 * with each row. The arrays are dense, need only their type's alignment, and may be the same. */
typedef struct fv_fake_nvfp4_args {
    const void *in;
    void *out;
    fv_dtype dtype; /* any, whatever the back end's precision */
    int64_t rows, cols;
    const float *amax; /* the tensor's largest magnitude, or what calibration put in its place */
} fv_fake_nvfp4_args;

/* ---- From pixels to the tower's input ---- */

/* Resampling along one axis: output i is the sum over k < width of weights[i * width + k] times input
 * first[i] + k. Those inputs all exist; short filters are padded with zero weights. `first` never falls. */
typedef struct fv_taps {
    int count, width;
    const int32_t *first;
    const void *weights; /* int16_t for 8-bit pixels, otherwise float */
    int shift;           /* int16_t: clamp((sum + (1 << (shift - 1))) >> shift) */
} fv_taps;

/* Resamples the upright picture across, rounds to 8 bits, then resamples down. A crop is in the taps. */
typedef struct fv_resize_job {
    fv_pixels source;
    fv_taps x, y;
    uint8_t *scratch; /* upright height * x.count * 3 bytes; unused where `host_memory` is set */
    uint8_t *out;     /* dense RGB, x.count by y.count */
    bool floats; /* the taps' weights, `scratch` and `out` are floats, and nothing is rounded or clamped */
} fv_resize_job;

enum { FV_MAX_TEMPORAL = 2 };

/* A segment's rows are `prefix` special tokens, then its patches: blocks of merge x merge in raster order,
 * and raster order within each block. */
typedef struct fv_patch_order {
    int prefix, merge;
} fv_patch_order;

typedef struct fv_grid {
    int first_row;     /* of the segment, in the batch */
    int width, height; /* in patches; multiples of `merge` */
} fv_grid;

/* The grid position of a segment's patch number `index`, the prefix not counted. */
FV_INLINE void fv_patch_position(int index, int grid_width, int merge, int *x, int *y)
{
    const int block = index / (merge * merge), within = index % (merge * merge), across = grid_width / merge;
    *x = block % across * merge + within % merge;
    *y = block / across * merge + within / merge;
}

typedef struct fv_patchify_job {
    fv_grid grid;
    const uint8_t *frames[FV_MAX_TEMPORAL]; /* dense RGB, exactly covered by the grid; may be the same */
} fv_patchify_job;

/* A patch's row is (pixel - mean) / deviation in the order channel, time, y, x. Prefix rows and padding
 * columns become zero. */
typedef struct fv_patchify_args {
    fv_matrix out;
    fv_patch_order order;
    int patch, temporal;
    float mean[3], deviation[3]; /* on the scale of 0 to 255 */
    bool floats;                 /* the frames hold floats, on the same scale */
} fv_patchify_args;

typedef struct fv_position_job {
    fv_grid grid;
    fv_taps x, y; /* from the table to the grid */
} fv_position_job;

/* Writes each row's position embedding and, on request, its rotation. */
typedef struct fv_position_args {
    fv_matrix out;
    fv_patch_order order;
    const float *prefix_rows; /* [prefix][out.cols], copied */
    const float *table;       /* [height][table_width][out.cols], resampled; null for zeros */
    int table_width;
    /* Optional: fills the `cos_sin` of fv_rope. A patch's head_dim / 2 angles are y, then x, times each of
     * the head_dim / 4 frequencies, multiplied in fp32. A prefix row's are zero. */
    float *cos_sin;
    const float *frequencies;
    int head_dim;
    bool centred; /* y and x are not a patch's indexes but its centre, 2 (index + 0.5) / count - 1 */
} fv_position_args;

/* ---- From the tower's output to a reply ---- */

typedef enum fv_encoding {
    FV_ENCODE_FLOATS,
    /* A byte for each value, then a float: the row's scale, its largest magnitude over 127 or 448. A byte is
     * the value over the scale, rounded to nearest even; a row of zeros has zero bytes and a scale of zero.
     */
    FV_ENCODE_INT8,
    FV_ENCODE_E4M3,
    FV_ENCODE_SIGNS, /* a bit for each value, set if it is positive; the first is a byte's highest */
} fv_encoding;

FV_INLINE size_t fv_encoded_row_bytes(fv_encoding encoding, fv_dtype dtype, int cols)
{
    return encoding == FV_ENCODE_FLOATS  ? (size_t)cols * fv_dtype_size(dtype)
           : encoding == FV_ENCODE_SIGNS ? (size_t)cols / 8
                                         : (size_t)cols + sizeof(float);
}

typedef struct fv_output_job {
    fv_matrix in;
    bool mean;           /* average the rows into one */
    bool normalize;      /* then divide each row by its length, or by 1e-12 if that is more */
    fv_dtype dtype;      /* of FV_ENCODE_FLOATS */
    void *out;           /* dense; aligned to 16 bytes for floats, to 4 with scales */
    int32_t *not_finite; /* set to 1 if a value is, or becomes, a NaN or an infinity; else left as it is */
    fv_encoding encoding;
} fv_output_job;

#endif
