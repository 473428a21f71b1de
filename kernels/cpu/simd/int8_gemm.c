/* One block of an INT8 layer. It sweeps the weights over the quantized input, a panel of TILE_COLS columns at
 * a time. A tile sums the whole depth at once, exactly, and only then is scaled. A word is four bytes of
 * successive depths. */
#include "kernels/cpu/simd/epilogue.h"
#include "kernels/cpu/simd/int8_inputs.h"
#ifdef FV_AMX
#include "kernels/cpu/simd/int8_tile_amx.h"
#else
#include "kernels/cpu/simd/int8_tile_vector.h"
#endif

_Static_assert(FV_INT8_BYTES / FV_MAX_INT8_DEPTH >= (int)GEMM_ROWS, "the deepest layer has room for a tile");
_Static_assert(255LL * 128 * FV_MAX_INT8_DEPTH <= INT32_MAX, "sums cannot overflow");

ALWAYS_INLINE void scale_tile(const fv_gemm_call *call, const int32_t *sums, tile_place at, int col,
                              float *out)
{
    const fv_cpu_layer *layer = call->layer;
    const float *row_scales = call->quantized->scales + at.row;
    vint corrections[GEMM_VECTORS];
    vfloat scales[GEMM_VECTORS], bias[GEMM_VECTORS];
    for_unrolled (int j = 0; j < GEMM_VECTORS; j++) {
        corrections[j] = INPUT_OFFSET > 0 ? vload_ints(layer->corrections + col + j * LANES) : (vint){0};
        scales[j] = vload(layer->scales + col + j * LANES);
        bias[j] = vload(layer->bias + col + j * LANES);
    }
    for (int i = 0; i < at.rows; i++, sums += TILE_COLS, out += TILE_COLS) {
        const float row_scale = row_scales[i];
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++) {
            const vfloat sum = __builtin_convertvector(vload_ints(sums + j * LANES) + corrections[j], vfloat);
            vstore(out + j * LANES, vfma(sum * row_scale, scales[j], bias[j]));
        }
    }
}

static void sweep_panel(const fv_gemm_call *call, fv_range rows, int col, const uint8_t *next_panel)
{
    const fv_cpu_layer *layer = call->layer;
    const int tiles = FV_DIV_UP(rows.count, GEMM_ROWS), words = layer->depth / (int)sizeof(int32_t);
    const int32_t *panel = (const int32_t *)fv_panel(layer, 0, col);
    const size_t share = FV_DIV_UP(sizeof *panel * TILE_COLS * TILE_STEP, tiles);
    for (int tile = 0; tile < tiles; tile++) {
        const tile_place at = place_tile(layer, &call->args->out, rows.first + tile * GEMM_ROWS, col);
        const tile_lookahead ahead = {(uintptr_t)next_panel + share * tile * (words / TILE_STEP), share,
                                      (uintptr_t)at.out, sizeof(float) * at.stride};
        _Alignas(64) int32_t sums[TILE_SIZE];
        _Alignas(64) float scaled[TILE_SIZE];
        multiply_tile((const int32_t *)call->quantized->codes + (size_t)at.row * words, panel, words, &ahead,
                      sums);
        scale_tile(call, sums, at, col, scaled);
        finish_tile(scaled, at, layer->activation, call->args);
    }
}

static void run(const fv_gemm_call *call, fv_range rows, fv_range cols, fv_gemm_scratch *scratch)
{
    (void)scratch;
    const int end = cols.first + cols.count;
    begin_tiles();
    for (int col = cols.first; col < end; col += TILE_COLS)
        sweep_panel(call, rows, col,
                    fv_panel(call->layer, 0, col + TILE_COLS < end ? col + TILE_COLS : cols.first));
    end_tiles();
}

const fv_gemm_kernel FV_FOR_ISA(fv_int8_gemm) = {
    .lanes = LANES,
    .tile_rows = GEMM_ROWS,
    .tile_cols = TILE_COLS,
    .depth_unit = FV_INT8_GROUP,
    .pass_depth = FV_MAX_INT8_DEPTH,
    .speed = TILE_SPEED,
    .input_offset = INPUT_OFFSET,
    .quantize = quantize,
    .run = run,
};
