#include "kernels/reference/weights.h"

#include <string.h>

#include "kernels/minifloat.h"

fv_stored_row fv_find_weights(const fv_linear_spec *spec, int output)
{
    const int stacked = spec->order ? spec->order[output] : output;
    const fv_weight_rows *slice = spec->slices;
    int row = stacked;
    for (; row >= slice->rows; slice++)
        row -= slice->rows;

    const size_t blocks = FV_DIV_UP(spec->inputs, FV_NVFP4_BLOCK);
    fv_stored_row found = {.dtype = slice->dtype, .scale = 1, .bias = spec->bias ? spec->bias[stacked] : 0};
    switch (spec->format) {
    case FV_WEIGHTS_FLOAT: found.bytes = spec->inputs * fv_dtype_size(slice->dtype); break;
    case FV_WEIGHTS_FP8:
        found.bytes = spec->inputs;
        memcpy(&found.scale, (const char *)slice->scales + row * sizeof(float), sizeof(float));
        break;
    case FV_WEIGHTS_NVFP4:
        found.bytes = blocks * FV_NVFP4_BLOCK / 2;
        found.block_scales = (const uint8_t *)slice->scales + row * blocks;
        found.scale = slice->tensor_scale;
        break;
    }
    found.data = (const uint8_t *)slice->data + row * found.bytes;
    if (spec->scale) {
        found.scale *= spec->scale[stacked];
        found.bias *= spec->scale[stacked];
    }
    return found;
}

float fv_read_weights(const fv_linear_spec *spec, int output, float *weights)
{
    const fv_stored_row row = fv_find_weights(spec, output);
    switch (spec->format) {
    case FV_WEIGHTS_FLOAT: fv_to_floats(weights, row.data, row.dtype, spec->inputs); break;
    case FV_WEIGHTS_FP8:
        for (int i = 0; i < spec->inputs; i++)
            weights[i] = fv_e4m3_value(row.data[i]);
        break;
    case FV_WEIGHTS_NVFP4:
        for (int i = 0; i < spec->inputs; i++)
            weights[i] = fv_e2m1_value(row.data[i / 2] >> i % 2 * 4 & 15) *
                         fv_e4m3_value(row.block_scales[i / FV_NVFP4_BLOCK]);
        break;
    }
    for (int i = 0; row.scale != 1 && i < spec->inputs; i++)
        weights[i] *= row.scale;
    return row.bias;
}
