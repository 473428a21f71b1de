#include "tools/check/compare.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* How far one element's error may exceed the bound on the whole. */
static const double ELEMENT_SLACK = 8;

double rounding_error(fv_dtype dtype)
{
    return dtype == FV_BF16 ? 1.7e-3 : dtype == FV_F16 ? 2.1e-4 : 1e-6;
}

/* The index of the first byte that is not `value`, or -1. */
static long first_other(const uint8_t *bytes, size_t count, uint8_t value)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i] != value)
            return (long)i;
    return -1;
}

void expect_guards(trial *t, const buffer *got)
{
    long at = first_other(got->data - got->margin, got->margin, got->guard);
    if (at >= 0)
        fail(t, "wrote %ld bytes before the output", (long)got->margin - at);
    at = first_other(got->data + got->rows * got->stride, got->margin, got->guard);
    if (at >= 0)
        fail(t, "wrote %ld bytes past the output's end", at);
    for (int row = 0; row < got->rows; row++) {
        at = first_other(got->data + row * got->stride + got->row_bytes, got->stride - got->row_bytes,
                         got->guard);
        if (at >= 0)
            fail(t, "wrote %ld bytes past the end of row %d", at, row);
    }
}

void expect_poison(trial *t, const buffer *got, const char *what)
{
    for (int row = 0; row < got->rows; row++) {
        const long at = first_other(got->data + row * got->stride, got->row_bytes, POISON);
        if (at >= 0)
            fail(t, "%s: wrote byte %ld of row %d", what, at, row);
    }
}

static double mean_square(const float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum / (double)count;
}

/* The elements beyond their bound. Their extent tends to show which tile or lane is at fault. */
typedef struct blemish {
    size_t count;
    int row, col, last_row, lowest_col, highest_col;
    float got, expected;
} blemish;

static void add_blemish(blemish *b, int row, int col, float got, float expected)
{
    if (b->count++ == 0)
        *b = (blemish){1, row, col, row, col, col, got, expected};
    b->last_row = row;
    b->lowest_col = FV_MIN(b->lowest_col, col);
    b->highest_col = FV_MAX(b->highest_col, col);
}

/* Whether the row repeats, bit for bit, the one a period before it, and so needs no second look. */
static bool repeats(const buffer *got, int row, int period)
{
    const uint8_t *bytes = got->data + row * got->stride;
    return row >= period && !memcmp(bytes, bytes - period * got->stride, got->row_bytes);
}

void expect_close(trial *t, const buffer *got, table expected, double bound, const char *what)
{
    const int cols = expected.cols;
    const size_t distinct = (size_t)FV_MIN(expected.rows, got->rows) * cols;
    const double overall = mean_square(expected.data, distinct);
    float *values = host_alloc(t, cols * sizeof *values);
    double squared_error = 0, squared_size = 0;
    blemish wrong = {0};
    for (int row = 0; row < got->rows; row++) {
        if (!wrong.count && repeats(got, row, expected.rows))
            continue;
        const float *right = table_row(expected, row);
        const double own = mean_square(right, cols), typical = sqrt(FV_MAX(own, overall));
        fv_to_floats(values, got->data + row * got->stride, got->matrix.dtype, cols);
        squared_size += own * cols;
        for (int col = 0; col < cols; col++) {
            const double error = fabs((double)values[col] - right[col]);
            squared_error += error * error;
            if (!(error <= ELEMENT_SLACK * bound * FV_MAX(typical, fabsf(right[col]))))
                add_blemish(&wrong, row, col, values[col], right[col]);
        }
    }
    const double error = squared_error == 0 ? 0 : sqrt(squared_error / squared_size);
    const double allowed = bound * (1 + 4 / sqrt((double)distinct)); /* a few elements average out less */
    if (wrong.count)
        fail(t,
             "%s: [%d][%d] is %.7g, not %.7g; %zu of %d x %d wrong, in rows %d-%d, columns %d-%d; error %.2g",
             what, wrong.row, wrong.col, wrong.got, wrong.expected, wrong.count, got->rows, cols, wrong.row,
             wrong.last_row, wrong.lowest_col, wrong.highest_col, error);
    else if (error > allowed)
        fail(t, "%s: relative error %.3g exceeds %.3g", what, error, allowed);
    else if (error > 0)
        note_error(t, error / allowed);
}

void expect_same(trial *t, const buffer *got, const buffer *expected, int phase, const char *what)
{
    for (int row = 0; row < got->rows && !t->failed; row++) {
        const uint8_t *a = got->data + row * got->stride;
        const uint8_t *b = expected->data + (row + phase) % expected->rows * expected->stride;
        if (!memcmp(a, b, got->row_bytes))
            continue;
        size_t at = 0;
        while (a[at] == b[at])
            at++;
        float is = a[at], should = b[at];
        if (got->matrix.cols) {
            const size_t size = fv_dtype_size(got->matrix.dtype);
            at /= size;
            fv_to_floats(&is, a + at * size, got->matrix.dtype, 1);
            fv_to_floats(&should, b + at * size, got->matrix.dtype, 1);
        }
        fail(t, "%s: [%d][%zu] is %.9g, not exactly %.9g", what, row, at, is, should);
    }
}
