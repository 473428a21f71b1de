/* Turns a panel of FP8 or NVFP4 weights into operands, just before a block's rows are swept over it. */
#ifndef FV_KERNELS_CPU_SIMD_EXPAND_H
#define FV_KERNELS_CPU_SIMD_EXPAND_H

#include "kernels/cpu/simd/operands.h"

/* Expands one group of depths, in one vector of columns. */
ALWAYS_INLINE void expand_group(const uint8_t *group, int col, int code_bits, vfloat scale, float *out)
{
    const int per_stored = 32 / code_bits;
    for_unrolled (int k = 0; k < FV_DEPTH_GROUP; k += PER_WORD) {
        vunsigned stored;
        memcpy(&stored, group + (k / per_stored * TILE_COLS + col) * sizeof(uint32_t), sizeof stored);
        vfloat depths[PER_WORD];
        for_unrolled (int i = 0; i < PER_WORD; i++) {
            const vunsigned codes = stored >> (k + i) % per_stored * code_bits;
            depths[i] = (code_bits == 8 ? vdecode(codes, 4, 3) : vdecode(codes, 2, 1)) * scale;
        }
        vstore(out + k / PER_WORD * TILE_COLS + col, make_words(depths));
    }
}

static void expand_panel(const fv_cpu_layer *layer, const uint8_t *group, int first_col, int depth,
                         float *out)
{
    for (int k = 0; k < depth; k += FV_DEPTH_GROUP) {
        for (int col = 0; col < TILE_COLS; col += LANES) {
            const vfloat scale = vload(layer->scales + first_col + col);
            if (layer->format == FV_WEIGHTS_FP8) {
                expand_group(group, col, 8, scale, out);
            } else {
                const vunsigned block_scale = vload_u8(group + FV_DEPTH_GROUP / 2 * TILE_COLS + col);
                expand_group(group, col, 4, scale * vdecode(block_scale, 4, 3), out);
            }
        }
        group += layer->group_bytes * TILE_COLS;
        out += FV_DEPTH_GROUP / PER_WORD * TILE_COLS;
    }
}

#endif
