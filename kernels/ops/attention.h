/* Attention over whole segments, within windows, and from one learned query. */
#ifndef FV_KERNELS_OPS_ATTENTION_H
#define FV_KERNELS_OPS_ATTENTION_H

#include "kernels/ops/rows.h"

/* ---- Attention: softmax(scale Q K') V within each segment ---- */

enum { FV_MAX_HEAD_DIM = 128 };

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
    /* If not zero, this promises that every span has this many rows and that they lie end to end from row 0.
     * The back end may then use a kernel that rounds differently, and may overwrite the rows after the last
     * span. */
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

/* A place in a window. It packs the row that is there with that row's mask group. A score between rows of
 * different groups gets FV_GROUP_MASK added, as in Swin's shifted windows. */
typedef int32_t fv_slot;

/* Nothing attends to a slot that holds FV_NO_ROW. */
enum {
    FV_PADDING_ROW = -2, /* a slot with the `padding` key and value, and no result */
    FV_MASK_GROUPS = 16,
    FV_GROUP_MASK = -100,
};

FV_INLINE fv_slot fv_make_slot(int row, int group)
{
    return row * FV_MASK_GROUPS + group;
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
    const int32_t *live;  /* optional: how many of them are in use, read when the kernel runs */
    const fv_slot *slots; /* [count][size]; if null, window w is the `size` rows from w * size on */
    const void *padding;  /* if a slot calls for it: [key, value][heads][head_dim], typed like `k` */
    const float *bias;    /* optional and finite: [bias_heads][query slot][key slot] */
    int bias_heads;       /* head h uses bias number h % bias_heads */
    bool constant_bias;   /* no queued operation writes `bias`, so a kernel may read it early */
} fv_window_args;

/* ---- Attention pooling ---- */

/* One learned query attends to each span's rows, which gives one row of `out`: SigLIP's head. */
typedef struct fv_attention_pool_args {
    fv_matrix kv;       /* columns are [2][heads][head_dim] */
    fv_matrix out;      /* columns are [heads][head_dim] */
    const float *query; /* [heads][head_dim], already multiplied by the softmax's scale */
    int head_dim;       /* as in fv_attention_args */
} fv_attention_pool_args;

#endif
