/* The operations that make one row out of several: attention_pool and gather. */
#include <math.h>
#include <string.h>

#include "tools/check/checks.h"

enum { MAX_SPANS = 300 };

/* Returns the rows, gaps included. */
static int random_spans(trial *t, fv_span *spans, int count)
{
    static const int lengths[] = {1, 2, 31, 32, 33, 127, 128, 129, 196, 256, 257, 729, 1024, 4100};
    int rows = 0;
    for (int i = 0; i < count; i++) {
        const int choices = count == MAX_SPANS ? 5 : t->effort == EFFORT_GPU ? (int)FV_COUNT(lengths) : 11;
        spans[i].first = rows + i % 2 * 3;
        spans[i].rows = lengths[(t->index * 5 + i) % choices];
        rows = spans[i].first + spans[i].rows;
    }
    return rows;
}

void check_attention_pool(trial *t)
{
    static const int head_dims[] = {64, 72, 8, 80, 32, 128, 96};
    fv_span spans[MAX_SPANS];
    const int count = t->index % 4 == 1 ? MAX_SPANS : 5, rows = random_spans(t, spans, count);
    const int head_dim = head_dims[t->index % FV_COUNT(head_dims)];
    const int heads = t->index % 4 == 2 && t->effort == EFFORT_GPU ? 16 : random_int(t, 1, 3),
              width = heads * head_dim;
    name_trial(t, "%d heads of %d, %d rows in %d spans", heads, head_dim, rows, count);
    const table kv = random_table(t, rows, 2 * width, PLAIN), expected = new_table(t, count, width);
    for (int i = 1; i < count; i += 2)
        memset(table_row(kv, spans[i].first - 3), POISON, 3 * sizeof(float) * kv.cols);
    const float *query = random_floats(t, width, 0, (t->index % 3 ? 1 : 4) / sqrtf((float)head_dim));
    reference.backend->ops->attention_pool(
        reference.stream,
        &(fv_attention_pool_args){table_matrix(kv), table_matrix(expected), query, head_dim}, spans, count);

    while (next_target(t)) {
        const buffer out = output_matrix(t, poison(width), count, t->index % 2 * 8),
                     lone = output_matrix(t, poison(width), 1, 0);
        fv_attention_pool_args args = {input_matrix(t, kv, rows, t->index % 3 * 8).matrix, out.matrix,
                                       upload(t, query, width * sizeof *query), head_dim};
        t->ops->attention_pool(t->stream, &args, spans, count);
        args.out = lone.matrix;
        t->ops->attention_pool(t->stream, &args, spans + count - 1, 1);
        const buffer got = download(t, &out), alone = download(t, &lone);
        if (!finish(t))
            continue;
        expect_close(t, &got, expected, 2 * rounding_error(t->activations), "output");
        expect_guards(t, &got);
        expect_same(t, &alone, &got, count - 1, "the last span, alone");
    }
}

void check_gather(trial *t)
{
    static const int widths[] = {96, 8, 192, 72, 1280, 264, 768}, heights[] = {1, 3, 49, 257, 784, 70000};
    const int side_by_side = t->index % 3 ? t->index % 3 * 2 : 1, in_rows = random_int(t, 1, 300);
    const int rows = heights[t->index % (FV_COUNT(heights) - (t->effort != EFFORT_GPU))];
    const int width = rows > 1000 ? 8 : widths[t->index % FV_COUNT(widths)], count = rows * side_by_side;
    name_trial(t, "%d rows of %d x %d, from %d", rows, side_by_side, width, in_rows);
    int32_t *sources = host_alloc(t, count * sizeof *sources);
    for (int i = 0; i < count; i++)
        sources[i] = random_int(t, 0, 7) ? random_int(t, 0, in_rows - 1) : FV_NO_ROW;
    const table in = random_table(t, in_rows, width, PLAIN),
                expected = new_table(t, rows, side_by_side * width);
    reference.backend->ops->gather(reference.stream,
                                   &(fv_gather_args){table_matrix(in), table_matrix(expected), sources});

    while (next_target(t)) {
        const buffer out = output_matrix(t, poison(expected.cols), rows, t->index % 2 * 8);
        const fv_gather_args args = {input_matrix(t, in, in_rows, t->index / 2 % 2 * 8).matrix, out.matrix,
                                     upload(t, sources, count * sizeof *sources)};
        t->ops->gather(t->stream, &args);
        const buffer got = download(t, &out);
        if (!finish(t))
            continue;
        expect_close(t, &got, expected, 0, "output");
        expect_guards(t, &got);
    }
}
