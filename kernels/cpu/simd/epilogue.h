/* The GEMM's epilogue. It takes a finished tile from L1 to the output, through the activation, RoPE or the
 * residual. */
#ifndef FV_KERNELS_CPU_SIMD_EPILOGUE_H
#define FV_KERNELS_CPU_SIMD_EPILOGUE_H

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/operands.h"

/* The part of the output that a tile covers. */
typedef struct tile_place {
    int row, col, rows, cols;
    float *out;
    size_t stride;
} tile_place;

/* `col` is counted before gating. */
ALWAYS_INLINE tile_place place_tile(const fv_cpu_layer *layer, const fv_matrix *out, int row, int col)
{
    const int gating = layer->activation == FV_SWIGLU;
    tile_place at = {row, col >> gating, FV_MIN(GEMM_ROWS, out->rows - row), .stride = out->stride};
    at.cols = FV_MIN(TILE_COLS >> gating, out->cols - at.col);
    at.out = fv_row(out, at.row) + at.col;
    return at;
}

ALWAYS_INLINE vfloat finish_vector(fv_activation activation, const float *sums, int col)
{
    switch (activation) {
    case FV_GELU_ERF: return vgelu_erf(vload(sums + col));
    case FV_GELU_TANH: return vgelu_tanh(vload(sums + col));
    case FV_GELU_QUICK: return vgelu_quick(vload(sums + col));
    case FV_SWIGLU: return vsilu(vload(sums + 2 * col)) * vload(sums + 2 * col + LANES);
    default: return vload(sums + col);
    }
}

/* A whole row of the tile is computed before any is stored, so that its vectors' latencies overlap. */
ALWAYS_INLINE void write_tile(const float *sums, tile_place at, fv_activation activation, bool accumulate)
{
    const int vectors = activation == FV_SWIGLU ? GEMM_VECTORS / 2 : GEMM_VECTORS;
    for (int row = 0; row < at.rows; row++, sums += TILE_COLS, at.out += at.stride) {
        vfloat results[GEMM_VECTORS];
        for_unrolled (int i = 0; i < vectors; i++)
            results[i] = finish_vector(activation, sums, i * LANES);
        for_unrolled (int i = 0; i < vectors; i++) {
            float *out = at.out + i * LANES;
            const int left = at.cols - i * LANES;
            if (left > 0)
                vstore_some(out, accumulate ? vload_some(out, left) + results[i] : results[i], left);
        }
    }
}

/* Cosines and sines for up to FV_COLUMN_MULTIPLE columns, and the step to the next row's. */
typedef struct rope_cursor {
    const float *cos_sin;
    size_t step;
} rope_cursor;

ALWAYS_INLINE rope_cursor cos_sin_at(const fv_rope *rope, int row, int col)
{
    static const float none[FV_COLUMN_MULTIPLE] = {1, 0, 1, 0, 1, 0, 1, 0};
    const size_t head_dim = rope->head_dim;
    if (col >= rope->cols)
        return (rope_cursor){none, 0};
    return (rope_cursor){rope->cos_sin + row * head_dim + col % rope->head_dim, head_dim};
}

_Static_assert(LANES <= 2 * FV_COLUMN_MULTIPLE, "rotate_tile lets a vector cover two heads at most");

static inline void rotate_tile(float *sums, tile_place at, const fv_rope *rope)
{
    const vint even = (vlanes() & 1) - 1;
    for (int col = 0; col < at.cols; col += LANES) {
        /* A head may end in the middle of a wide vector. */
        const rope_cursor low = cos_sin_at(rope, at.row, at.col + col);
        const rope_cursor high = cos_sin_at(rope, at.row, at.col + col + FV_COLUMN_MULTIPLE);
        for (int row = 0; row < at.rows; row++) {
            const vfloat cos_sin = vload_halves(low.cos_sin + row * low.step, high.cos_sin + row * high.step);
            const vfloat cosine = vselect(even, cos_sin, vswap(cos_sin)),
                         sine = vselect(even, -vswap(cos_sin), cos_sin);
            float *x = sums + row * TILE_COLS + col;
            vstore(x, vfma(vload(x), cosine, vswap(vload(x)) * sine));
        }
    }
}

static inline void finish_tile(float *sums, tile_place at, fv_activation activation,
                               const fv_linear_args *args)
{
    if (args->rope.cos_sin && at.col < args->rope.cols)
        rotate_tile(sums, at, &args->rope);
    switch (activation) {
    case FV_GELU_ERF: write_tile(sums, at, FV_GELU_ERF, false); break;
    case FV_GELU_TANH: write_tile(sums, at, FV_GELU_TANH, false); break;
    case FV_GELU_QUICK: write_tile(sums, at, FV_GELU_QUICK, false); break;
    case FV_SWIGLU: write_tile(sums, at, FV_SWIGLU, false); break;
    default: write_tile(sums, at, FV_IDENTITY, args->accumulate);
    }
}

#endif
