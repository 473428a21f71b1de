#include "tools/check/layers.h"

#include <math.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "tools/check/compare.h"

static const char *weights_name(const linear_case *c)
{
    return c->fake_inputs ? "nvfp4 inputs and"
           : c->format    ? fv_traits_of(c->format)->name
                          : fv_dtype_name(c->weight_type);
}

static void name_linear(trial *t, const linear_case *c)
{
    static const char *const norms[] = {"", " layernorm", " rmsnorm"};
    static const char *const activations[] = {"", " gelu-erf", " gelu-tanh", " gelu-quick", " swiglu"};
    static const char *const textures[] = {"", " off-centre", " outliers"};
    name_trial(t, "%d x %d -> %d%s%s%s%s%s%s%s%s, %s weights in %d, padding %d and %d", c->rows, c->inputs,
               c->outputs, norms[c->norm], activations[c->activation], c->accumulate ? " accumulate" : "",
               c->fused_norm ? " fused-norm" : "", c->no_bias ? " no-bias" : "", c->scale ? " scale" : "",
               c->order ? " order" : "", textures[c->texture], weights_name(c), 1 + c->extra_slices,
               c->in_padding, c->out_padding);
    if (c->head_dim)
        name_trial(t, ", rotating heads of %d", c->head_dim);
    if (c->join)
        name_trial(t, ", joining %d of a layer that %s", c->join,
                   c->feeder_overwrites ? "overwrites" : "accumulates");
}

static uint8_t *misaligned(trial *t, size_t bytes)
{
    const size_t offset = random_int(t, 0, 3);
    return (uint8_t *)host_alloc(t, offset + bytes) + offset;
}

/* Mostly as large as a quantizer leaves them, but every finite code occurs. */
static fv_weight_rows random_fp8(trial *t, int rows, int inputs)
{
    uint8_t *data = misaligned(t, (size_t)rows * inputs), *scales = misaligned(t, rows * sizeof(float));
    for (size_t i = 0; i < (size_t)rows * inputs; i++) {
        const int bits = random_int(t, 0, 0xffff);
        data[i] = (uint8_t)((bits & 128) | (bits >> 13 ? 126 - bits % 37 : bits % 127));
    }
    memcpy(scales, random_floats(t, rows, 1 / (160 * sqrtf((float)inputs)), 1 / (800 * sqrtf((float)inputs))),
           rows * sizeof(float));
    return (fv_weight_rows){data, .rows = rows, .scales = scales};
}

/* Some block scales are zero or subnormal. What lies past `inputs` in a row's last block is not zero. */
static fv_weight_rows random_nvfp4(trial *t, int rows, int inputs)
{
    const size_t blocks = (size_t)rows * FV_DIV_UP(inputs, FV_NVFP4_BLOCK);
    const int top = random_int(t, 0, 3) ? 126 : 15;
    uint8_t *data = misaligned(t, blocks * FV_NVFP4_BLOCK / 2), *scales = misaligned(t, blocks);
    for (size_t i = 0; i < blocks * FV_NVFP4_BLOCK / 2; i++)
        data[i] = (uint8_t)random_int(t, 0, 255);
    for (size_t i = 0; i < blocks; i++)
        scales[i] = (uint8_t)random_int(t, i % 7 ? top - 15 : 0, top);
    const float scale = (0.6f + 0.1f * random_normal(t)) / (fv_e4m3_value(top) * sqrtf((float)inputs));
    return (fv_weight_rows){data, .rows = rows, .scales = scales, .tensor_scale = scale};
}

/* Every code occurs, even the -128 that no quantizer writes. Some rows hold only the two extremes, whose
 * products overflow a sum of 16 bits. */
static fv_weight_rows random_int8(trial *t, int rows, int inputs)
{
    const int depth = fv_stored_inputs(FV_WEIGHTS_INT8, inputs);
    uint8_t *data = misaligned(t, (size_t)rows * depth), *scales = misaligned(t, rows * sizeof(float));
    for (size_t i = 0; i < (size_t)rows * depth; i++)
        data[i] = (uint8_t)(i / depth % 5 == 3 ? random_int(t, 127, 128) : random_int(t, 0, 255));
    const float scale = 1 / (90 * sqrtf((float)FV_INT8_GROUP * (float)inputs));
    memcpy(scales, random_floats(t, rows, scale, scale / 5), rows * sizeof(float));
    return (fv_weight_rows){data, .rows = rows, .scales = scales};
}

static fv_weight_rows random_floats_as(trial *t, int rows, int inputs, fv_dtype dtype)
{
    const size_t row_bytes = inputs * fv_dtype_size(dtype);
    uint8_t *data = misaligned(t, rows * row_bytes);
    float *values = host_alloc(t, inputs * sizeof *values);
    const float deviation = 1 / sqrtf((float)inputs);
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < inputs; i++)
            values[i] = deviation * random_normal(t);
        fv_from_floats(data + row * row_bytes, dtype, values, inputs);
    }
    return (fv_weight_rows){data, dtype, .rows = rows};
}

static fv_weight_rows random_weights(trial *t, const linear_case *c, int slice, int rows)
{
    switch (c->format) {
    case FV_WEIGHTS_FP8: return random_fp8(t, rows, c->inputs);
    case FV_WEIGHTS_NVFP4: return random_nvfp4(t, rows, c->inputs);
    case FV_WEIGHTS_INT8: return random_int8(t, rows, c->inputs);
    default: return random_floats_as(t, rows, c->inputs, (c->weight_type + slice) % 3);
    }
}

static fv_linear_spec random_spec(trial *t, const linear_case *c)
{
    fv_linear_spec spec = {.inputs = c->inputs,
                           .outputs = c->outputs,
                           .activation = c->activation,
                           .format = c->format,
                           .fake_inputs = c->fake_inputs};
    for (int slice = 0, left = c->outputs; slice <= c->extra_slices; slice++) {
        const int later = c->extra_slices - slice, rows = later ? random_int(t, 1, left - later) : left;
        spec.slices[slice] = random_weights(t, c, slice, rows);
        left -= rows;
    }
    spec.bias = c->no_bias ? NULL : random_floats(t, c->outputs, 0, 0.5f);
    spec.scale = c->scale ? random_floats(t, c->outputs, 1, 0.25f) : NULL;
    spec.order = c->order ? random_order(t, c->outputs) : NULL;
    if (c->norm != FV_NORM_NONE)
        spec.norm = (fv_norm){c->norm, t->index % 4 ? 1e-6f : 0.1f, random_floats(t, c->inputs, 1, 0.2f),
                              c->no_norm_bias ? NULL : random_floats(t, c->inputs, 0, 0.3f)};
    return spec;
}

static table random_cos_sin(trial *t, int rows, int head_dim)
{
    const table cos_sin = new_table(t, rows, head_dim);
    for (int i = 0; i < rows * head_dim; i += 2) {
        const float angle = 3 * random_normal(t);
        cos_sin.data[i] = cosf(angle);
        cos_sin.data[i + 1] = sinf(angle);
    }
    return cos_sin;
}

/* For inputs that are scaled by their row's largest. A back end may count the padding, so that is zero. */
static void vary_rows(table in, int inputs, bool sizes)
{
    for (int row = 0; row < in.rows; row++)
        for (int col = 0; col < in.cols; col++)
            table_row(in, row)[col] *= col >= inputs || (sizes && row == 4) ? 0
                                       : sizes                              ? ldexpf(1, -(row % 3))
                                                                            : 1;
}

static layer_data random_layer(trial *t, const linear_case *c, int period)
{
    layer_data layer = {.spec = random_spec(t, c)};
    const int width = fv_linear_width(&layer.spec);
    /* Huge channels live in the residual stream, which is read through a norm or added to. */
    const texture_kind input =
        c->norm != FV_NORM_NONE || (!c->accumulate && !c->activation) ? c->texture : PLAIN;
    layer.in = random_table(t, period, FV_ROUND_UP(c->inputs, FV_COLUMN_MULTIPLE), input);
    if (fv_traits_of(c->format)->rounds_inputs || c->fake_inputs)
        vary_rows(layer.in, c->inputs, c->norm == FV_NORM_NONE);
    layer.before = c->accumulate ? random_table(t, period, width, c->texture) : poison(width);
    if (c->head_dim)
        layer.cos_sin = random_cos_sin(t, period, c->head_dim);
    return layer;
}

linear_data make_linear(trial *t, const linear_case *c)
{
    name_linear(t, c);
    const int period = FV_MIN(c->rows, PERIOD);
    linear_data data = {.c = *c, .layer = random_layer(t, c, period)};
    if (c->join) {
        const int width = c->inputs / c->join;
        const linear_case feeder = {width, width, .accumulate = !c->feeder_overwrites,
                                    .weight_type = c->weight_type, .texture = c->texture};
        data.feeder = random_layer(t, &feeder, period * c->join);
    }
    return data;
}

static fv_rope rope_of(const layer_data *layer, const float *cos_sin)
{
    return cos_sin ? (fv_rope){cos_sin, layer->spec.outputs / 3 * 2, layer->cos_sin.cols} : (fv_rope){0};
}

static table expected_layer(trial *t, const layer_data *layer, table in)
{
    const fv_backend_ops *ops = reference.backend->ops;
    const table out = new_table(t, in.rows, layer->before.cols);
    if (layer->before.data)
        memcpy(out.data, layer->before.data, (size_t)out.rows * out.cols * sizeof(float));
    fovea_error err;
    fv_linear *packed = ops->linear_pack(reference.backend, &layer->spec, &err);
    if (!packed)
        die("%s", err.message);
    const fv_linear_args args = {.in = table_matrix(in),
                                 .out = table_matrix(out),
                                 .accumulate = layer->before.data != NULL,
                                 .rope = rope_of(layer, layer->cos_sin.data)};
    ops->linear(reference.stream, packed, &args);
    ops->linear_destroy(reference.backend, packed);
    return out;
}

static table layer_input(trial *t, const linear_data *data)
{
    table in = data->layer.in;
    if (data->c.join) {
        in.data = expected_layer(t, &data->feeder, data->feeder.in).data;
        round_table(in, t->activations);
    }
    return in;
}

table expected_linear(trial *t, const linear_data *data)
{
    return expected_layer(t, &data->layer, layer_input(t, data));
}

double linear_sensitivity(trial *t, const linear_data *data, table expected, float jitter)
{
    const table in = layer_input(t, data), moved = new_table(t, in.rows, in.cols);
    for (int i = 0; i < in.rows * in.cols; i++)
        moved.data[i] = in.data[i] * (random_int(t, 0, 1) ? 1 + jitter : 1 - jitter);
    const table out = expected_layer(t, &data->layer, moved);
    double size = 0, worst = 0;
    for (int row = 0; row < out.rows; row++) {
        double error = 0;
        for (int col = 0; col < out.cols; col++) {
            const double right = table_row(expected, row)[col], difference = table_row(out, row)[col] - right;
            size += right * right / out.rows;
            error += difference * difference;
        }
        worst = FV_MAX(worst, error);
    }
    return size > 0 ? sqrt(worst / size) : 0;
}

/* A layer for the case to name as its next_layer. It never runs. */
static fv_linear *make_next_layer(trial *t, const linear_data *data)
{
    const int width = fv_linear_width(&data->layer.spec);
    const float *values = random_floats(t, FV_COLUMN_MULTIPLE * width, 1, 0.2f);
    const fv_linear_spec spec = {.inputs = width,
                                 .outputs = FV_COLUMN_MULTIPLE,
                                 .slices = {{.data = values, .dtype = FV_F32, .rows = FV_COLUMN_MULTIPLE}},
                                 .norm = {FV_NORM_LAYER, 1e-6f, values, NULL}};
    fovea_error err;
    fv_linear *next_layer = t->ops->linear_pack(t->backend, &spec, &err);
    adopt_layer(t, next_layer, data->c.rows, &err);
    return next_layer;
}

bool next_taker(trial *t, const linear_case *c)
{
    while (c->format && t->targets_tried < t->target_count &&
           !(t->targets[t->targets_tried].backend->weight_formats >> c->format & 1))
        t->targets_tried++;
    return next_target(t);
}

bool rig_linear(trial *t, const linear_data *data, linear_rig *rig)
{
    const linear_case *c = &data->c;
    fovea_error err, feeder_err;
    *rig = (linear_rig){.data = data, .layer = t->ops->linear_pack(t->backend, &data->layer.spec, &err)};
    if (c->join) {
        rig->feeder = t->ops->linear_pack(t->backend, &data->feeder.spec, &feeder_err);
        adopt_layer(t, rig->feeder, c->rows * c->join, &feeder_err);
    }
    if (c->fused_norm && c->accumulate && c->norm == FV_NORM_NONE)
        rig->next_layer = make_next_layer(t, data);
    if (!adopt_layer(t, rig->layer, c->rows, &err) || t->failed)
        return false;

    if (c->join) {
        rig->feed = input_matrix(t, data->feeder.in, c->rows * c->join, c->in_padding);
        rig->in = output_matrix(t, data->feeder.before, c->rows * c->join, c->join > 1 ? 0 : c->in_padding);
    } else {
        rig->in = input_matrix(t, data->layer.in, c->rows, c->in_padding);
    }
    rig->out = output_matrix(t, data->layer.before, c->rows, c->out_padding);
    if (c->head_dim) {
        const size_t row_bytes = c->head_dim * sizeof(float);
        rig->cos_sin = new_buffer(t, c->rows, row_bytes, row_bytes, POISON);
        fill_rows(t, &rig->cos_sin, data->layer.cos_sin.data, data->layer.cos_sin.rows, c->rows);
    }
    return true;
}

void reset_linear(trial *t, const linear_rig *rig, int rows)
{
    const int join = rig->data->c.join;
    if (join)
        refill(t, &rig->in, rig->data->feeder.before, rows * join);
    refill(t, &rig->out, rig->data->layer.before, rows);
}

fv_linear_args linear_args(const linear_rig *rig, int first, int rows)
{
    const linear_case *c = &rig->data->c;
    fv_matrix in = rig->in.matrix;
    if (c->join > 1)
        in.stride = in.cols = c->inputs;
    const float *cos_sin = c->head_dim ? (const float *)buffer_rows(rig->cos_sin, first, rows).data : NULL;
    return (fv_linear_args){fv_matrix_rows(in, first, rows),
                            fv_matrix_rows(rig->out.matrix, first, rows),
                            c->accumulate,
                            rope_of(&rig->data->layer, cos_sin),
                            rig->next_layer,
                            c->fused_norm && c->join == 1};
}

void run_linear(trial *t, const linear_rig *rig, int first, int rows)
{
    const linear_case *c = &rig->data->c;
    const fv_linear_args args = linear_args(rig, first, rows);
    if (c->join) {
        const fv_linear_args feeding = {
            .in = fv_matrix_rows(rig->feed.matrix, first * c->join, rows * c->join),
            .out = fv_matrix_rows(rig->in.matrix, first * c->join, rows * c->join),
            .accumulate = !c->feeder_overwrites,
            .next_layer = args.norm_prepared ? rig->layer : NULL};
        t->ops->linear(t->stream, rig->feeder, &feeding);
    }
    t->ops->linear(t->stream, rig->layer, &args);
}
