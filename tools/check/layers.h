/* Random linear layers with their inputs, for the checks and the benchmarks. */
#ifndef FV_TOOLS_CHECK_LAYERS_H
#define FV_TOOLS_CHECK_LAYERS_H

#include "tools/check/buffer.h"

typedef struct linear_case {
    int inputs, outputs;
    fv_norm_kind norm;
    fv_activation activation;
    bool accumulate;
    int head_dim; /* if set, the first two thirds of the columns get RoPE */
    /* If set, a feeder layer writes the input just before, and this many of its rows are read as one. */
    int join;
    /* The feeder names this layer as its next_layer. If this layer accumulates, it names one too. */
    bool fused_norm;

    int rows;
    bool no_bias, scale, order, no_norm_bias, feeder_overwrites;
    int extra_slices;
    fv_dtype weight_type;
    fv_weight_format format;
    bool fake_inputs;
    texture_kind texture;
    int in_padding, out_padding;
} linear_case;

typedef struct layer_data {
    fv_linear_spec spec;
    table in, before, cos_sin; /* `before` is what the output holds at first */
} layer_data;

typedef struct linear_data {
    linear_case c;
    layer_data layer, feeder;
} linear_data;

/* The case on the current target. */
typedef struct linear_rig {
    const linear_data *data;
    fv_linear *layer, *feeder, *next_layer;
    buffer feed, in, out, cos_sin;
} linear_rig;

linear_data make_linear(trial *t, const linear_case *c); /* also names the trial */
table expected_linear(trial *t, const linear_data *data);
/* How far the worst row of `expected` moves when each input moves by the share `jitter`. Where inputs are
 * quantized, the least difference in arithmetic before that can flip some of their roundings. */
double linear_sensitivity(trial *t, const linear_data *data, table expected, float jitter);
bool next_taker(trial *t, const linear_case *c); /* the next target that takes the case's weights */
bool rig_linear(trial *t, const linear_data *data, linear_rig *rig);
void reset_linear(trial *t, const linear_rig *rig, int rows); /* undoes the calls on the first `rows` */
fv_linear_args linear_args(const linear_rig *rig, int first, int rows);
void run_linear(trial *t, const linear_rig *rig, int first, int rows); /* the feeder too */

#endif
