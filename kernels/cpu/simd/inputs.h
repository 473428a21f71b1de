/* Turns rows of a layer's input into operands: normalised, and rounded as a quantized layer asks. */
#ifndef FV_KERNELS_CPU_SIMD_INPUTS_H
#define FV_KERNELS_CPU_SIMD_INPUTS_H

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/operands.h"

/* What the first pass learns from the whole of a row. */
typedef struct row_facts {
    row_moments moments;
    float largest; /* after the norm */
} row_facts;

ALWAYS_INLINE bool rounds_inputs(const fv_cpu_layer *layer)
{
    return layer->format == FV_WEIGHTS_FP8 || layer->fake_inputs;
}

static row_facts study_row(const fv_cpu_layer *layer, const float *row)
{
    row_facts facts = {0};
    if (layer->norm.kind != FV_NORM_NONE)
        facts.moments = measure_row(&layer->norm, row, layer->inputs);
    if (!rounds_inputs(layer))
        return facts;
    vfloat largest = vsplat(0);
    for (int col = 0; col < layer->inputs; col += LANES)
        largest = vlargest(largest, input_vector(&layer->norm, facts.moments, row, col, layer->inputs - col));
    for (int i = 0; i < LANES; i++)
        facts.largest = FV_MAX(facts.largest, largest[i]);
    return facts;
}

/* Writes the row's columns `slice` as `dtype`, and prefetches the same columns of the row that starts `later`
 * floats further on. */
ALWAYS_INLINE void read_slice(const fv_cpu_layer *layer, row_moments moments, const float *row, size_t later,
                              fv_range slice, fv_dtype dtype, void *out)
{
    const fv_norm norm = layer->norm; /* a copy, which the stores cannot alias */
    const int end = layer->inputs, present = FV_MIN(slice.count, end - slice.first);
    int i = 0;
    for (; i < present; i += LANES) {
        fetch((uintptr_t)row + (later + slice.first + i) * sizeof *row);
        vstore_as(dtype, out, i, input_vector(&norm, moments, row, slice.first + i, end - slice.first - i));
    }
    for (; i < slice.count; i += LANES)
        vstore_as(dtype, out, i, vsplat(0));
}

static void round_slice(const fv_cpu_layer *layer, row_facts facts, const float *row, size_t later,
                        fv_range slice, float *packed)
{
    float values[FV_ROUND_UP(GEMM_WORDS * PER_WORD, NVFP4_GROUP)];
    read_slice(layer, facts.moments, row, later, slice, FV_F32, values);
    if (layer->format == FV_WEIGHTS_FP8) {
        const float scale = facts.largest / FV_E4M3_MAX;
        for (int i = 0; scale > 0 && i < slice.count; i += LANES)
            vstore(values + i, vround_e4m3(vload(values + i) / scale) * scale);
    } else {
        for (int i = slice.count; i % NVFP4_GROUP; i += LANES)
            vstore(values + i, vsplat(0));
        for (int i = 0; i < slice.count; i += NVFP4_GROUP)
            round_nvfp4_group(FV_F32, values + i, values + i, facts.largest);
    }
    for (int i = 0; i < slice.count; i += LANES)
        vstore_as((fv_dtype)OPERANDS, packed, i, vload(values + i));
}

/* Packs the columns `slice` of some rows, in whole tiles. The slice that starts a row fills in its `facts`.
 */
static void pack_inputs(const fv_cpu_layer *layer, const fv_matrix *in, fv_range rows, fv_range slice,
                        row_facts *facts, float *packed)
{
    int i = 0;
    for (; i < rows.count; i++, packed += PACKED_STRIDE) {
        const float *row = fv_row(in, rows.first + i);
        if (slice.first == 0)
            facts[i] = study_row(layer, row);
        if (rounds_inputs(layer))
            round_slice(layer, facts[i], row, 2 * in->stride, slice, packed);
        else
            read_slice(layer, facts[i].moments, row, 2 * in->stride, slice, (fv_dtype)OPERANDS, packed);
    }
    for (; i % GEMM_ROWS; i++, packed += PACKED_STRIDE) /* stale values could be subnormal, which is slow */
        memset(packed, 0, slice.count / PER_WORD * sizeof *packed);
}

#endif
