/* Linear layers: out = [out +] rope(activation(norm(in) W' + bias)). */
#ifndef FV_KERNELS_OPS_LINEAR_H
#define FV_KERNELS_OPS_LINEAR_H

#include "kernels/ops/formats.h"
#include "kernels/ops/rows.h"

typedef enum fv_activation {
    FV_IDENTITY = 0,
    FV_GELU_ERF, /* in 16 bits, a back end may use the tanh form */
    FV_GELU_TANH,
    FV_GELU_QUICK, /* x sigmoid(1.702 x) */
    FV_SWIGLU,     /* column i of the result is silu(column 2i) * column 2i+1: it is half as wide */
} fv_activation;

typedef struct fv_linear fv_linear; /* a layer, packed in its back end's own layout */

/* Describes a layer to linear_pack. Everything here is host memory, and is needed only during that call. The
 * back end pads the widths of the input and of the result up to FV_COLUMN_MULTIPLE with zero weights, so the
 * input's padding columns must hold finite numbers. Where inputs are quantized, they must hold zeros. */
typedef struct fv_linear_spec {
    int inputs, outputs;      /* W is outputs x inputs, before padding or gating */
    fv_weight_rows slices[3]; /* stacked, they are W: Q, K and V, say. Unused ones have no rows */
    const float *bias;        /* optional, by stacked row */
    const float *scale;       /* optional, by stacked row: multiplies the row and its bias (LayerScale) */
    const int *order;         /* optional: output i is stacked row order[i] */
    fv_norm norm;             /* of the input; with one, `inputs` must be a multiple of FV_COLUMN_MULTIPLE */
    fv_activation activation;
    fv_weight_format format; /* of all of `slices`; one of the back end's `weight_formats` */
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

/* RoPE rotates each adjacent pair among a row's first `cols` columns:
 *
 *     (a, b) becomes (a cos - b sin, b cos + a sin)
 *
 * The pair that starts at column c has its cosine at cos_sin[row * head_dim + c % head_dim], and its
 * sine just after that. */
typedef struct fv_rope {
    const float *cos_sin; /* null for none */
    int cols, head_dim;   /* multiples of 8 */
} fv_rope;

/* A call has at most one of these: an activation in its layer, RoPE, `accumulate`. */
typedef struct fv_linear_args {
    fv_matrix in, out; /* they must not overlap */
    bool accumulate;   /* add to `out`, as a residual connection does */
    fv_rope rope;
    /* The fused-norm promise. A call with no norm, activation or RoPE may set `next_layer`. It thereby
     * promises that the very next `linear` call runs that layer on exactly the matrix `out`, and that nothing
     * writes the matrix in between. That next call, and no other, sets `norm_prepared`. A back end may then
     * begin the norm in this call's epilogue, which saves a pass over the matrix. A GPU's own GEMMs do so,
     * and give wrong results if the promise is broken. The tests' mock GPU checks it. */
    const fv_linear *next_layer;
    bool norm_prepared;
} fv_linear_args;

#endif
