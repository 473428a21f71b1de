/* One block of a linear layer. Each pass packs a slice of the block's input, and sweeps the weights over it,
 * a panel of TILE_COLS columns at a time. Slice and panel stay in the caches, and a tile of sums in
 * registers. */
#include "kernels/cpu/simd/epilogue.h"
#include "kernels/cpu/simd/expand.h"
#include "kernels/cpu/simd/inputs.h"
#ifdef FV_AMX
#include "kernels/cpu/simd/tile_amx.h"
#else
#include "kernels/cpu/simd/tile_vector.h"
#endif

enum { DEPTH_UNIT = FV_MAX(TILE_STEP * PER_WORD, (int)FV_DEPTH_GROUP) };

/* Each block of rows fetches all the weights again. CPUs with AVX-512 have the L2 for taller ones. */
enum { BLOCK_ROWS = FV_VECTOR_BYTES == 64 ? FV_BLOCK_ROWS : FV_BLOCK_ROWS / 3 };

_Static_assert(BLOCK_ROWS % GEMM_ROWS == 0 && FV_BLOCK_COLS % TILE_COLS == 0, "blocks are whole tiles");
_Static_assert(GEMM_WORDS <= (int)FV_MAX_PASS_WORDS && TILE_COLS <= (int)FV_MAX_TILE_COLS,
               "the scratch has room");
_Static_assert(GEMM_WORDS *PER_WORD % DEPTH_UNIT == 0, "passes are whole units");
_Static_assert(GEMM_VECTORS % 2 == 0, "SwiGLU pairs vectors");

typedef struct gemm_block {
    const fv_cpu_layer *layer;
    const fv_linear_args *args;
    fv_range rows, cols;
    fv_gemm_scratch *scratch;
} gemm_block;

static const float *panel_operands(const gemm_block *b, fv_range slice, int col)
{
    const uint8_t *stored = fv_panel(b->layer, slice.first, col);
    if (b->layer->format == FV_WEIGHTS_FLOAT)
        return (const float *)stored;
    expand_panel(b->layer, stored, col, slice.count, b->scratch->expanded);
    return b->scratch->expanded;
}

static void sweep_panel(const gemm_block *b, fv_range slice, int col, const uint8_t *next_panel)
{
    const fv_cpu_layer *layer = b->layer;
    const bool first = slice.first == 0, last = slice.first + slice.count == layer->depth;
    const int tiles = FV_DIV_UP(b->rows.count, GEMM_ROWS), words = slice.count / PER_WORD;
    const float *panel = panel_operands(b, slice, col);
    float *partial = b->scratch->partial + (size_t)(col - b->cols.first) * tiles * GEMM_ROWS;
    const size_t step_bytes = (size_t)layer->group_bytes * TILE_COLS * TILE_STEP * PER_WORD / FV_DEPTH_GROUP;
    const size_t share = FV_DIV_UP(step_bytes, tiles);
    for (int tile = 0; tile < tiles; tile++, partial += TILE_SIZE) {
        const tile_place at = place_tile(layer, &b->args->out, b->rows.first + tile * GEMM_ROWS, col);
        const tile_lookahead ahead = {(uintptr_t)next_panel + share * tile * (words / TILE_STEP), share,
                                      (uintptr_t)(last ? at.out : partial),
                                      sizeof(float) * (last ? at.stride : TILE_COLS)};
        _Alignas(64) float sums[TILE_SIZE];
        multiply_tile(b->scratch->packed + tile * GEMM_ROWS * PACKED_STRIDE, panel, words,
                      first ? layer->bias + col : partial, first ? 0 : TILE_COLS, &ahead,
                      last ? sums : partial);
        if (last)
            finish_tile(sums, at, layer->activation, b->args);
    }
}

static void run(const fv_gemm_call *call, fv_range rows, fv_range cols, fv_gemm_scratch *scratch)
{
    const fv_cpu_layer *layer = call->layer;
    const fv_linear_args *args = call->args;
    const gemm_block b = {layer, args, rows, cols, scratch};
    const int end = cols.first + cols.count;
    row_facts facts[BLOCK_ROWS];
    begin_tiles();
    for (int start = 0; start < layer->depth; start += layer->step) {
        const fv_range slice = {start, FV_MIN(layer->step, layer->depth - start)};
        const int next_start = start + slice.count < layer->depth ? start + slice.count : 0;
        pack_inputs(layer, &args->in, rows, slice, facts, scratch->packed);
        for (int col = cols.first; col < end; col += TILE_COLS)
            sweep_panel(&b, slice, col,
                        col + TILE_COLS < end ? fv_panel(layer, start, col + TILE_COLS)
                                              : fv_panel(layer, next_start, cols.first));
    }
    end_tiles();
}

const fv_gemm_kernel FV_FOR_ISA(fv_gemm) = {
    .operands = (fv_dtype)OPERANDS,
    .lanes = LANES,
    .tile_rows = GEMM_ROWS,
    .tile_cols = TILE_COLS,
    .block_rows = BLOCK_ROWS,
    .depth_unit = DEPTH_UNIT,
    .pass_depth = GEMM_WORDS * PER_WORD,
    .speed = TILE_SPEED,
    .run = run,
};
