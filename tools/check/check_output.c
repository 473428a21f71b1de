#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "tools/check/checks.h"

static const int WIDTHS[] = {8, 24, 64, 72, 248, 256, 264, 384, 1024, 1152, 1280, 2056, 4096, 4608, 8192};

enum { MAX_JOBS = 150 };

typedef enum hazard { NO_HAZARD, ZEROS, HOLDS_NAN, HOLDS_INFINITY, OVERFLOWS_F16 } hazard;

typedef struct output_case {
    fv_output_job job;
    hazard hazard;
    table in, expected;
} output_case;

static output_case random_output_case(trial *t, int number, bool small, bool encoded)
{
    static const int heights[] = {1, 2, 7, 33, 257, 1200};
    output_case c = {.job = {.mean = number % 2, .normalize = number / 2 % 2, .dtype = number / 4 % 3}};
    if (encoded)
        c.job.encoding = FV_ENCODE_INT8 + (number / 4 + t->index) % 3;
    const int cols = WIDTHS[random_int(t, 0, small ? 7 : (int)FV_COUNT(WIDTHS) - 1)];
    const int rows = heights[random_int(t, 0, small ? 3 : cols > 2000 ? 4 : 5)];
    c.in = random_table(t, rows, cols, encoded ? PLAIN : OFF_CENTRE);
    for (int col = 0; encoded && col < cols; col += 5) /* zeros, and E4M3's subnormals */
        c.in.data[col] *= col % 2 ? 0 : 0x1p-13f;
    round_table(c.in, t->activations);
    c.hazard = random_int(t, 0, 2) ? NO_HAZARD : random_int(t, ZEROS, OVERFLOWS_F16);
    if (c.hazard == OVERFLOWS_F16 &&
        (t->activations == FV_F16 || c.job.dtype != FV_F16 || c.job.normalize || encoded))
        c.hazard = NO_HAZARD;
    if (c.hazard == ZEROS)
        memset(c.in.data, 0, (size_t)rows * cols * sizeof(float));
    else if (c.hazard != NO_HAZARD)
        c.in.data[random_int(t, 0, rows * cols - 1)] = c.hazard == HOLDS_NAN        ? NAN
                                                       : c.hazard == HOLDS_INFINITY ? -INFINITY
                                                                                    : 0x1p30f;

    int32_t ignored;
    c.expected = new_table(t, c.job.mean ? 1 : rows, cols);
    const fv_output_job exact = {table_matrix(c.in), c.job.mean, c.job.normalize, FV_F32,
                                 c.expected.data,    &ignored,   FV_ENCODE_FLOATS};
    reference.backend->ops->write_output(reference.stream, &exact, 1);
    return c;
}

static buffer output_buffer(trial *t, const output_case *c)
{
    const size_t row_bytes = fv_encoded_row_bytes(c->job.encoding, c->job.dtype, c->expected.cols);
    const size_t alignment[] = {
        [FV_ENCODE_FLOATS] = 16, [FV_ENCODE_INT8] = 4, [FV_ENCODE_E4M3] = 4, [FV_ENCODE_SIGNS] = 1};
    buffer b = offset_buffer(t, c->expected.rows, row_bytes, OUTPUT_GUARD,
                             t->index % 2 * alignment[c->job.encoding]);
    b.matrix = (fv_matrix){.dtype = c->job.dtype, .cols = c->expected.cols};
    fill_rows(t, &b, NULL, PERIOD, b.rows);
    return b;
}

/* What a value becomes, in units of its row's scale. */
static float encoded_value(fv_encoding encoding, float x)
{
    return encoding == FV_ENCODE_SIGNS  ? (float)(x > 0)
           : encoding == FV_ENCODE_INT8 ? rintf(x)
                                        : fv_e4m3_value(fv_e4m3_code(x));
}

static float stored_value(fv_encoding encoding, const uint8_t *row, int col)
{
    return encoding == FV_ENCODE_SIGNS  ? (float)(row[col / 8] >> (7 - col % 8) & 1)
           : encoding == FV_ENCODE_INT8 ? (float)(int8_t)row[col]
                                        : fv_e4m3_value(row[col]);
}

/* A value within fp32's error of a tie may go either way. */
static void expect_encoded_row(trial *t, const output_case *c, const uint8_t *got, int row, const char *what)
{
    const fv_encoding encoding = c->job.encoding;
    const float *values = table_row(c->expected, row), error = 4 * (float)rounding_error(FV_F32);
    float largest = 0, scale = 1;
    for (int col = 0; col < c->expected.cols; col++)
        largest = fmaxf(largest, fabsf(values[col]));
    if (encoding != FV_ENCODE_SIGNS) {
        const float right = largest / (encoding == FV_ENCODE_INT8 ? INT8_MAX : FV_E4M3_MAX);
        memcpy(&scale, got + c->expected.cols, sizeof scale);
        if (!(fabsf(scale - right) <= error * right))
            fail(t, "%s: row %d has the scale %.9g, not %.9g", what, row, scale, right);
    }
    for (int col = 0; col < c->expected.cols && !t->failed; col++) {
        const float x = largest > 0 ? values[col] / scale : 0, is = stored_value(encoding, got, col);
        const float slack = largest > 0 ? error * (c->job.mean ? largest / scale : fabsf(x)) : 0;
        if (!(is >= encoded_value(encoding, x - slack) && is <= encoded_value(encoding, x + slack)))
            fail(t, "%s: [%d][%d] is %g, for %.9g", what, row, col, is, x);
    }
}

static void judge_output(trial *t, const output_case *c, int number, const buffer *got, int32_t flag)
{
    static const char *const encodings[] = {NULL, "int8", "e4m3", "signs"};
    char what[128];
    snprintf(what, sizeof what, "job %d (%d x %d%s%s to %s, hazard %d)", number, c->in.rows, c->in.cols,
             c->job.mean ? " mean" : "", c->job.normalize ? " normalize" : "",
             c->job.encoding ? encodings[c->job.encoding] : fv_dtype_name(c->job.dtype), c->hazard);
    const int32_t wanted = c->hazard >= HOLDS_NAN ? 1 : -1; /* poison, if left alone */
    if (flag != wanted)
        fail(t, "%s: not_finite is %d, not %d", what, flag, wanted);
    for (int row = 0; c->hazard < HOLDS_NAN && c->job.encoding && row < got->rows; row++)
        expect_encoded_row(t, c, got->data + row * got->stride, row, what);
    if (c->hazard < HOLDS_NAN && !c->job.encoding)
        expect_close(t, got, c->expected, 1.6 * rounding_error(c->job.dtype), what);
    expect_guards(t, got);
}

static void check_jobs(trial *t, bool encoded)
{
    const int count = t->index % 4 == 1 ? MAX_JOBS : 12;
    name_trial(t, "%d jobs", count);
    output_case cases[MAX_JOBS];
    for (int i = 0; i < count; i++)
        cases[i] = random_output_case(t, i, count == MAX_JOBS || t->effort == EFFORT_QUICK, encoded);

    while (next_target(t)) {
        fv_output_job jobs[MAX_JOBS];
        buffer out[MAX_JOBS], flags = output_bytes(t, count * sizeof(int32_t));
        for (int i = 0; i < count; i++) {
            out[i] = output_buffer(t, &cases[i]);
            jobs[i] = cases[i].job;
            jobs[i].in = input_matrix(t, cases[i].in, cases[i].in.rows, i % 3 * 8).matrix;
            jobs[i].out = out[i].data;
            jobs[i].not_finite = (int32_t *)flags.data + i;
        }
        t->ops->write_output(t->stream, jobs, count);
        for (int i = 0; i < count; i++)
            out[i] = download(t, &out[i]);
        flags = download(t, &flags);
        if (finish(t))
            for (int i = 0; i < count; i++)
                judge_output(t, &cases[i], i, &out[i], ((const int32_t *)flags.data)[i]);
    }
}

void check_output(trial *t)
{
    check_jobs(t, false);
}

void check_output_encodings(trial *t)
{
    check_jobs(t, true);
}
