#include "tools/check/checks.h"

static const int WIDTHS[] = {8, 24, 64, 72, 248, 256, 264, 384, 1024, 1152, 1280, 2056, 4096, 4608, 8192};

/* Where a few huge elements make up most of the sum, their errors do not average out. */
static double row_bound(fv_dtype dtype, texture_kind texture)
{
    return (texture == OUTLIERS ? 2.4 : 1.3) * rounding_error(dtype);
}

void check_norm(trial *t)
{
    static const int heights[] = {1, 3, 4, 5, 33, 257, 1200};
    const int cols = WIDTHS[t->index % FV_COUNT(WIDTHS)];
    const int rows = heights[t->index % (FV_COUNT(heights) - (t->effort == EFFORT_QUICK ? 2 : 0))];
    const bool in_place = t->index % 4 == 1;
    const texture_kind texture = random_int(t, PLAIN, OUTLIERS);
    fv_norm norm = {random_int(t, FV_NORM_LAYER, FV_NORM_RMS), t->index % 4 ? 1e-6f : 0.1f, NULL, NULL};
    norm.gain = random_floats(t, cols, 1, 0.2f);
    norm.bias = random_int(t, 0, 2) ? random_floats(t, cols, 0, 0.3f) : NULL;
    name_trial(t, "%d x %d, kind %d, texture %d%s", rows, cols, norm.kind, texture,
               in_place ? ", in place" : "");
    const table values = random_table(t, FV_MIN(rows, PERIOD), cols, texture),
                expected = new_table(t, values.rows, cols);
    const fv_matrix from = table_matrix(values), to = table_matrix(expected);
    reference.backend->ops->norm(reference.stream, &norm, &from, &to);

    while (next_target(t)) {
        const fv_norm on_device = {norm.kind, norm.epsilon, upload(t, norm.gain, cols * sizeof(float)),
                                   upload(t, norm.bias, cols * sizeof(float))};
        const buffer out = output_matrix(t, in_place ? values : poison(cols), rows, t->index % 3 * 8);
        const buffer in = in_place ? out : input_matrix(t, values, rows, t->index % 2 * 8);
        t->ops->norm(t->stream, &on_device, &in.matrix, &out.matrix);
        const buffer got = download(t, &out);
        if (!finish(t))
            continue;
        expect_close(t, &got, expected, row_bound(t->activations, texture), "output");
        expect_guards(t, &got);
    }
}
