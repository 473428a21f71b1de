#include <math.h>

#include "kernels/host/host.h"
#include "tools/check/checks.h"

enum { MAX_JOBS = 150, SPARE_ROWS = 3 };

/* Segments end to end. */
typedef struct batch {
    fv_patch_order order;
    int count, rows;
    fv_grid grids[MAX_JOBS];
} batch;

static batch random_batch(trial *t)
{
    static const fv_patch_order orders[] = {{0, 2}, {1, 1}, {5, 1}, {0, 1}};
    const bool many = t->index % 5 == 1;
    batch b = {.order = orders[t->index % FV_COUNT(orders)], .count = many ? MAX_JOBS : random_int(t, 1, 3)};
    for (fv_grid *grid = b.grids; grid < b.grids + b.count; grid++) {
        const int most = many ? 2 : t->effort == EFFORT_QUICK ? 4 : 17;
        grid->first_row = b.rows;
        grid->width = random_int(t, 1, most) * b.order.merge;
        grid->height = random_int(t, 1, most) * b.order.merge;
        b.rows += fv_grid_rows(grid, &b.order);
    }
    name_trial(t, "%d jobs, %d rows, prefix %d, merge %d", b.count, b.rows, b.order.prefix, b.order.merge);
    return b;
}

static void expect_batch(trial *t, const buffer *got, table expected, double bound, const char *what)
{
    const buffer used = buffer_rows(*got, 0, expected.rows),
                 spare = buffer_rows(*got, expected.rows, SPARE_ROWS);
    expect_close(t, &used, expected, bound, what);
    expect_poison(t, &spare, "after the last segment");
    expect_guards(t, got);
}

static const uint8_t *random_frame(trial *t, size_t bytes, bool floats)
{
    return floats ? (const uint8_t *)random_floats(t, bytes / sizeof(float), 128, 60)
                  : random_bytes(t, bytes);
}

void check_patchify(trial *t)
{
    static const int patches[] = {16, 14, 4, 16, 32, 14, 3};
    const batch b = random_batch(t);
    fv_patchify_args args = {.order = b.order,
                             .patch = patches[t->index % FV_COUNT(patches)],
                             .temporal = t->index % 3 ? 1 : 2,
                             .mean = {123.675f, 116.28f, 103.53f},
                             .deviation = {58.395f, 57.12f, 57.375f},
                             .floats = t->index % 4 == 3};
    name_trial(t, ", patch %d, temporal %d%s", args.patch, args.temporal, args.floats ? ", floats" : "");
    const int area = 3 * args.patch * args.patch,
              cols = FV_ROUND_UP(area * args.temporal, FV_COLUMN_MULTIPLE);
    fv_patchify_job jobs[MAX_JOBS], uploaded[MAX_JOBS];
    size_t bytes[MAX_JOBS];
    for (int i = 0; i < b.count; i++) {
        bytes[i] = (size_t)b.grids[i].width * b.grids[i].height * area * (args.floats ? sizeof(float) : 1);
        jobs[i] = (fv_patchify_job){b.grids[i], {random_frame(t, bytes[i], args.floats)}};
        if (args.temporal > 1)
            jobs[i].frames[1] = i % 2 ? jobs[i].frames[0] : random_frame(t, bytes[i], args.floats);
    }
    const table expected = new_table(t, b.rows, cols);
    args.out = table_matrix(expected);
    reference.backend->ops->patchify(reference.stream, &args, jobs, b.count);

    while (next_target(t)) {
        for (int i = 0; i < b.count; i++) {
            const uint8_t *const *frames = jobs[i].frames, *first = upload(t, frames[0], bytes[i]);
            uploaded[i] = (fv_patchify_job){
                b.grids[i], {first, frames[1] == frames[0] ? first : upload(t, frames[1], bytes[i])}};
        }
        const buffer out = output_matrix(t, poison(cols), b.rows + SPARE_ROWS, t->index % 2 * 8);
        args.out = out.matrix;
        t->ops->patchify(t->stream, &args, uploaded, b.count);
        const buffer got = download(t, &out);
        if (finish(t))
            expect_batch(t, &got, expected, 1.3 * rounding_error(t->activations), "patches");
    }
}

static fv_taps random_taps(trial *t, int source, int count)
{
    static const int widths[] = {1, 2, 2, 4, 4, 9};
    const int wanted = PICK(t, widths), width = FV_MIN(wanted, source);
    int32_t *first = host_alloc(t, count * sizeof *first);
    for (int i = 0; i < count; i++)
        first[i] = (source - width) * (i + 1) / count;
    return (fv_taps){count, width, first, random_floats(t, (size_t)count * width, 1 / (float)width, 0.2f), 0};
}

static fv_taps upload_taps(trial *t, fv_taps taps)
{
    taps.first = upload(t, taps.first, taps.count * sizeof(int32_t));
    taps.weights = upload(t, taps.weights, (size_t)taps.count * taps.width * sizeof(float));
    return taps;
}

static const float *rope_frequencies(trial *t, int head_dim, float highest)
{
    float *frequencies = host_alloc(t, head_dim / 4 * sizeof *frequencies);
    for (int i = 0; i < head_dim / 4; i++)
        frequencies[i] = highest * powf(10000, -4 * (float)i / (float)head_dim);
    return frequencies;
}

void check_positions(trial *t)
{
    static const int widths[] = {384, 8, 72, 1152, 1024}, head_dims[] = {64, 0, 72, 80, 0, 8, 128};
    const batch b = random_batch(t);
    const int cols = widths[t->index % FV_COUNT(widths)],
              head_dim = head_dims[t->index % FV_COUNT(head_dims)];
    const int table_width = random_int(t, 1, 16), table_height = random_int(t, 1, 16);
    const size_t prefix_size = (size_t)b.order.prefix * cols,
                 table_size = (size_t)table_width * table_height * cols;
    const bool no_table = t->index % 5 == 2, centred = t->index % 3 == 2;
    name_trial(t, ", width %d, table %dx%d%s, head %d%s", cols, table_width, table_height,
               no_table ? " left out" : "", head_dim, centred ? ", centred" : "");
    fv_position_job jobs[MAX_JOBS], uploaded[MAX_JOBS];
    for (int i = 0; i < b.count; i++) {
        jobs[i].grid = b.grids[i];
        jobs[i].x = random_taps(t, table_width, b.grids[i].width);
        jobs[i].y = random_taps(t, table_height, b.grids[i].height);
    }
    const table expected = new_table(t, b.rows, cols), cos_sin = new_table(t, b.rows, head_dim);
    const fv_position_args args = {
        .out = table_matrix(expected),
        .order = b.order,
        .prefix_rows = prefix_size ? random_floats(t, prefix_size, 0, 1) : NULL,
        .table = no_table ? NULL : random_floats(t, table_size, 0, 1),
        .table_width = table_width,
        .cos_sin = head_dim ? cos_sin.data : NULL,
        .frequencies = head_dim ? rope_frequencies(t, head_dim, centred ? 2 * (float)M_PI : 1) : NULL,
        .head_dim = head_dim,
        .centred = centred};
    reference.backend->ops->positions(reference.stream, &args, jobs, b.count);

    while (next_target(t)) {
        for (int i = 0; i < b.count; i++)
            uploaded[i] = (fv_position_job){b.grids[i], upload_taps(t, jobs[i].x), upload_taps(t, jobs[i].y)};
        const buffer out = output_matrix(t, poison(cols), b.rows + SPARE_ROWS, t->index % 2 * 8);
        const buffer out_cos_sin = output_floats(t, out.rows, FV_MAX(head_dim, 8));
        fv_position_args on_device = args;
        on_device.out = out.matrix;
        on_device.prefix_rows = upload(t, args.prefix_rows, prefix_size * sizeof(float));
        on_device.table = upload(t, args.table, table_size * sizeof(float));
        on_device.cos_sin = head_dim ? (float *)out_cos_sin.data : NULL;
        on_device.frequencies = upload(t, args.frequencies, head_dim / 4 * sizeof(float));
        t->ops->positions(t->stream, &on_device, uploaded, b.count);
        const buffer got = download(t, &out), got_cos_sin = download(t, &out_cos_sin);
        if (!finish(t))
            continue;
        expect_batch(t, &got, expected, 1.3 * rounding_error(t->activations), "positions");
        if (head_dim)
            expect_batch(t, &got_cos_sin, cos_sin, rounding_error(FV_F32), "cos_sin");
    }
}
