#include "kernels/reference/weights.h"

#include <assert.h>
#include <string.h>

#include "kernels/minifloat.h"

fv_stored_row fv_find_weights(const fv_linear_spec *spec, int output)
{
    const int stacked = spec->order ? spec->order[output] : output;
    const fv_weight_rows *slice = spec->slices;
    int row = stacked;
    for (; row >= slice->rows; slice++)
        row -= slice->rows;

    const fv_format_traits *traits = fv_traits_of(spec->format);
    const size_t scales_at = row * fv_stored_scale_bytes(spec->format, spec->inputs);
    fv_stored_row found = {.bytes = fv_stored_row_bytes(spec->format, slice->dtype, spec->inputs),
                           .dtype = slice->dtype,
                           .scale = 1,
                           .bias = spec->bias ? spec->bias[stacked] : 0};
    if (traits->row_scales)
        memcpy(&found.scale, (const char *)slice->scales + scales_at, sizeof(float));
    if (traits->block_scales) {
        found.block_scales = (const uint8_t *)slice->scales + scales_at;
        found.scale = slice->tensor_scale;
    }
    found.data = (const uint8_t *)slice->data + row * found.bytes;
    if (spec->scale) {
        found.scale *= spec->scale[stacked];
        found.bias *= spec->scale[stacked];
    }
    return found;
}

int fv_summed_inputs(const fv_linear_spec *spec)
{
    return spec->format == FV_WEIGHTS_INT8 ? fv_stored_inputs(spec->format, spec->inputs) : spec->inputs;
}

static float quantized_weight(fv_weight_format format, const fv_stored_row *row, int i)
{
    switch (format) {
    case FV_WEIGHTS_FP8: return fv_e4m3_value(row->data[i]);
    case FV_WEIGHTS_NVFP4:
        assert(row->block_scales);
        return fv_e2m1_value(row->data[i / 2] >> i % 2 * 4 & 15) *
               fv_e4m3_value(row->block_scales[i / FV_NVFP4_BLOCK]);
    default: return (int8_t)row->data[i];
    }
}

float fv_read_weights(const fv_linear_spec *spec, int output, float *weights)
{
    const fv_stored_row row = fv_find_weights(spec, output);
    const int count = fv_summed_inputs(spec);
    if (spec->format == FV_WEIGHTS_FLOAT)
        fv_to_floats(weights, row.data, row.dtype, count);
    else
        for (int i = 0; i < count; i++)
            weights[i] = quantized_weight(spec->format, &row, i);
    for (int i = 0; row.scale != 1 && i < count; i++)
        weights[i] *= row.scale;
    return row.bias;
}
