#include <math.h>
#include <stdio.h>

#include "tools/check/checks.h"
#include "tools/check/layers.h"

static const int ROWS[] = {1,   2,   5,   6,   7,   12,  13,  31,  32,  33,  63,  64,  65,   96,  97,
                           127, 128, 129, 191, 192, 193, 255, 256, 257, 383, 513, 784, 1200, 5000};

#define NORMED .norm = FV_NORM_LAYER, .join = 1, .fused_norm = true
#define RESIDUAL .accumulate = true, .fused_norm = true

/* The layers of DINOv2-S and of Qwen3-VL's 2B and 8B towers; then mergers, and other families' oddities. */
static const linear_case TOWERS[] = {
    {384, 1152, NORMED},
    {384, 1536, NORMED, .activation = FV_GELU_ERF},
    {1536, 384, RESIDUAL},
    {588, 384, RESIDUAL},
    {1024, 3072, NORMED, .head_dim = 64},
    {1024, 1024, RESIDUAL},
    {1024, 4096, NORMED, .activation = FV_GELU_TANH},
    {4096, 1024, RESIDUAL},
    {1152, 3456, NORMED, .head_dim = 72},
    {1152, 1152, RESIDUAL},
    {1152, 4304, NORMED, .activation = FV_GELU_TANH},
    {4304, 1152, RESIDUAL},
    {1536, 1024, RESIDUAL},
    {4096, 1024, .norm = FV_NORM_LAYER, .activation = FV_GELU_ERF, .join = 4},
    {4096, 2048, .norm = FV_NORM_NONE},
    {384, 6840, .norm = FV_NORM_RMS, .activation = FV_SWIGLU},
    {3420, 1280, .accumulate = true},
};

/* Cuts the rows down to what the device gets through quickly. */
static int affordable_rows(const trial *t, const linear_case *c, int rows)
{
    static const double products[] = {[EFFORT_QUICK] = 1e7, [EFFORT_CPU] = 3e8, [EFFORT_GPU] = 1e12};
    const double most = products[t->effort] / c->inputs / c->outputs;
    return rows <= most ? rows : (int)most + 1;
}

/* Varies all that leaves the shapes and the epilogue as they are. */
static void vary(trial *t, linear_case *c)
{
    static const int paddings[] = {0, 0, 8, 64};
    c->no_bias = random_int(t, 0, 3) == 0;
    c->no_norm_bias = random_int(t, 0, 2) == 0;
    c->scale = random_int(t, 0, 2) == 0;
    c->order = random_int(t, 0, 2) == 0;
    c->extra_slices = random_int(t, 0, 2);
    c->weight_type = random_int(t, FV_F32, FV_BF16);
    c->texture = random_int(t, PLAIN, OUTLIERS);
    c->in_padding = PICK(t, paddings);
    c->out_padding = PICK(t, paddings);
}

/* Cycles through eight epilogues. */
static void choose_epilogue(trial *t, linear_case *c)
{
    static const int widths[] = {8, 20, 24, 56, 64, 72, 120, 128, 136, 192, 248, 256, 264, 384, 520};
    static const int other_heads[] = {8, 32, 72, 72, 80, 104, 128};
    const int kind = t->index % 8;
    c->outputs = PICK(t, widths);
    if (kind <= FV_SWIGLU) {
        c->activation = kind;
        c->outputs *= kind == FV_SWIGLU ? 2 : 1;
    } else if (kind == 5) {
        c->accumulate = true;
    } else {
        c->head_dim = kind == 6 ? 64 : PICK(t, other_heads);
        c->outputs = 3 * random_int(t, 1, 4) * c->head_dim;
    }
}

/* Weights and the result are each rounded. A norm, an activation and a feeder may add a rounding apiece, and
 * an activation magnifies what came before it. fp32's bound is too tight for one running sum over thousands
 * of inputs. */
static double linear_bound(const trial *t, const linear_case *c)
{
    return rounding_error(t->precision) * (t->precision == FV_F32 ? 0.5 : 1) *
           (2 + (c->norm ? 1 : 0) + (c->activation ? 1.5 : 0) + (c->join ? 1 : 0));
}

/* Before they are quantized, inputs may be multiplied by a reciprocal, and normed ones rounded to the
 * activations' type; afterwards they may be rounded again. A GPU also sums FP8 products in fewer bits than
 * fp32 has. In INT8, flips may be too rare for a trial of the sensitivity to meet one, so each row is allowed
 * one more: a step is about 3% of a typical input. */
static double quantized_slack(trial *t, const linear_data *data, table expected)
{
    const linear_case *c = &data->c;
    const bool fp8 = c->format == FV_WEIGHTS_FP8;
    if (!fv_traits_of(c->format)->rounds_inputs && !c->fake_inputs)
        return 0;
    const double jitter = c->join   ? 2 * rounding_error(t->precision)
                          : c->norm ? 2 * rounding_error(t->activations)
                                    : 3e-7;
    const double summing = fp8 && !t->targets->backend->host_memory ? 1e-3 : 0;
    const double flip =
        c->format == FV_WEIGHTS_INT8 ? 0.03 / sqrt(fv_stored_inputs(c->format, c->inputs)) : 0;
    return 1.5 * linear_sensitivity(t, data, expected, (float)jitter) + summing + flip +
           rounding_error(t->precision) / 2;
}

static void judge_case(trial *t, const linear_case *c)
{
    const linear_data data = make_linear(t, c);
    const table expected = expected_linear(t, &data);
    const double bound = linear_bound(t, c) + quantized_slack(t, &data, expected);
    while (next_taker(t, c)) {
        linear_rig rig;
        buffer got = {0};
        if (rig_linear(t, &data, &rig)) {
            run_linear(t, &rig, 0, c->rows);
            got = download(t, &rig.out);
        }
        if (!finish(t))
            continue;
        expect_close(t, &got, expected, bound, "output");
        expect_guards(t, &got);
    }
}

static void check_case(trial *t, linear_case *c, int rows)
{
    vary(t, c);
    c->rows = affordable_rows(t, c, rows);
    judge_case(t, c);
}

/* Cycles through FP8, NVFP4, and NVFP4 with quantized inputs. */
static void quantize(const trial *t, linear_case *c)
{
    c->format = t->index % 3 ? FV_WEIGHTS_NVFP4 : FV_WEIGHTS_FP8;
    c->fake_inputs = t->index % 3 == 2;
}

static void check_edges(trial *t, linear_case c)
{
    static const int depths[] = {8,   16,  27,  56,  64,  72,  120, 128,  136,
                                 192, 256, 328, 384, 520, 588, 776, 1288, 2568};
    c.inputs = PICK(t, depths);
    c.fused_norm = random_int(t, 0, 1);
    if (c.inputs % FV_COLUMN_MULTIPLE == 0)
        c.norm = random_int(t, FV_NORM_NONE, FV_NORM_RMS);
    choose_epilogue(t, &c);
    check_case(t, &c, ROWS[t->index % FV_COUNT(ROWS)]);
}

void check_linear_edges(trial *t)
{
    check_edges(t, (linear_case){0});
}

void check_quantized_edges(trial *t)
{
    linear_case c = {0};
    quantize(t, &c);
    check_edges(t, c);
}

void check_quantized_towers(trial *t)
{
    linear_case c = TOWERS[t->index % FV_COUNT(TOWERS)];
    quantize(t, &c);
    check_case(t, &c, t->index % 2 ? 784 : 5000);
}

void check_linear_towers(trial *t)
{
    static const int rows[] = {784, 257, 1200, 5000};
    linear_case c = TOWERS[t->index % FV_COUNT(TOWERS)];
    check_case(t, &c, rows[t->index / FV_COUNT(TOWERS) % FV_COUNT(rows)]);
}

void check_int8_edges(trial *t)
{
    check_edges(t, (linear_case){.format = FV_WEIGHTS_INT8});
}

void check_int8_towers(trial *t)
{
    linear_case c = TOWERS[t->index % FV_COUNT(TOWERS)];
    c.format = FV_WEIGHTS_INT8;
    check_case(t, &c, t->index % 2 ? 784 : 5000);
}

static void check_chain(trial *t, fv_weight_format format)
{
    static const int widths[] = {64, 96, 128, 192, 320, 384};
    linear_case c = {.norm = random_int(t, 0, 2) ? FV_NORM_LAYER : FV_NORM_RMS,
                     .join = t->index % 3 ? 1 : 4,
                     .fused_norm = t->index % 5 != 4,
                     .feeder_overwrites = random_int(t, 0, 3) == 0,
                     .format = format};
    c.inputs = PICK(t, widths) * c.join;
    choose_epilogue(t, &c);
    check_case(t, &c, ROWS[t->index * 7 % FV_COUNT(ROWS)]);
}

void check_linear_chains(trial *t)
{
    check_chain(t, FV_WEIGHTS_FLOAT);
}

void check_int8_chains(trial *t)
{
    check_chain(t, FV_WEIGHTS_INT8);
}

/* Some rows of one call, and where they lay. */
typedef struct sample {
    buffer got;
    int first, call_first, call_rows;
} sample;

enum { SAMPLE_ROWS = 300, SAMPLES_PER_CALL = 3 };

/* Takes the call's start, middle and end. */
static int sample_call(trial *t, const linear_rig *rig, int first, int rows, sample *samples)
{
    reset_linear(t, rig, first + rows);
    run_linear(t, rig, first, rows);
    const int count = rows > SAMPLES_PER_CALL * SAMPLE_ROWS ? SAMPLES_PER_CALL : 1;
    for (int i = 0; i < count; i++) {
        const int length = count == 1 ? rows : SAMPLE_ROWS, at = first + (rows - length) * i / 2;
        samples[i] = (sample){download_rows(t, &rig->out, at, length), at, first, rows};
    }
    return count;
}

/* The first call's result goes to `baseline`, unless that is already set. */
static void compare_calls(trial *t, const linear_data *data, buffer *baseline)
{
    static const int counts[] = {1, 7, 33, 64, 100, 196, 257, 520, 784, 1200, 2056, 3136, 4096, 8200, 16500};
    sample samples[(FV_COUNT(counts) + 2) * SAMPLES_PER_CALL];
    const int most = data->c.rows;
    int taken = 0;
    linear_rig rig;
    if (rig_linear(t, data, &rig)) {
        taken += sample_call(t, &rig, 0, PERIOD, samples);
        for (size_t i = 0; i < FV_COUNT(counts) && counts[i] < most; i++) {
            const int first = random_int(t, 0, FV_MIN(300, most - counts[i]));
            taken += sample_call(t, &rig, first, counts[i], samples + taken);
        }
        taken += sample_call(t, &rig, 0, most, samples + taken);
    }
    if (!finish(t) || !taken)
        return;
    if (!baseline->data)
        *baseline = samples[0].got;
    for (const sample *s = samples; s < samples + taken; s++) {
        char what[128];
        snprintf(what, sizeof what, "%d rows at %d against %d alone, counting from %d", s->call_rows,
                 s->call_first, PERIOD, s->first);
        expect_same(t, &s->got, baseline, s->first, what);
    }
}

static void check_invariance(trial *t, linear_case c)
{
    if (t->effort != EFFORT_GPU) { /* narrower, to afford more rows */
        c.inputs = c.inputs > 1200 && !c.join ? 840 : 256;
        c.outputs = c.head_dim ? 3 * c.head_dim : 200;
    }
    c.rows =
        FV_MAX(PERIOD, affordable_rows(t, &c, t->effort == EFFORT_GPU ? 33000 / FV_MAX(c.join, 1) : 600));
    c.weight_type = FV_BF16;
    const linear_data data = make_linear(t, &c);
    while (next_taker(t, &c)) {
        buffer baseline = {0};
        compare_calls(t, &data, &baseline);
        if (t->target->twin) {
            use_twin(t);
            compare_calls(t, &data, &baseline);
        }
    }
}

void check_linear_invariance(trial *t)
{
    check_invariance(t, TOWERS[t->index % FV_COUNT(TOWERS)]);
}

void check_quantized_invariance(trial *t)
{
    linear_case c = TOWERS[4 + t->index % 8]; /* Qwen3-VL's blocks */
    quantize(t, &c);
    check_invariance(t, c);
}

void check_int8_invariance(trial *t)
{
    linear_case c = TOWERS[(4 + t->index) % FV_COUNT(TOWERS)];
    c.format = FV_WEIGHTS_INT8;
    check_invariance(t, c);
}

/* Integers have no NaN, so only the row's scale can carry one to the result. No other row may notice. */
void check_int8_nans(trial *t)
{
    static const float flaws[] = {NAN, INFINITY, -INFINITY};
    const linear_case c = {t->index % 2 ? 328 : 256, 72, .norm = t->index / 2 % 3, .rows = 7,
                           .format = FV_WEIGHTS_INT8};
    const linear_data data = make_linear(t, &c);
    const int flawed = random_int(t, 0, c.rows - 1);
    table_row(data.layer.in, flawed)[random_int(t, 0, c.inputs - 1)] = PICK(t, flaws);
    while (next_taker(t, &c)) {
        linear_rig rig;
        buffer got = {0};
        if (rig_linear(t, &data, &rig)) {
            run_linear(t, &rig, 0, c.rows);
            got = download(t, &rig.out);
        }
        if (!finish(t))
            continue;
        float *values = host_alloc(t, c.outputs * sizeof *values);
        for (int row = 0; row < c.rows; row++) {
            fv_to_floats(values, got.data + row * got.stride, got.matrix.dtype, c.outputs);
            for (int col = 0; col < c.outputs && !t->failed; col++)
                if (row == flawed ? !isnan(values[col]) : !isfinite(values[col]))
                    fail(t, "[%d][%d] is %g, when row %d of the input is not finite", row, col, values[col],
                         flawed);
        }
    }
}

/* More rows than a CPU quantizes at once, with RoPE, whose table must keep in step. */
void check_int8_long(trial *t)
{
    const linear_case c = {8, 24, .head_dim = 8, .rows = 6500, .format = FV_WEIGHTS_INT8};
    judge_case(t, &c);
}
