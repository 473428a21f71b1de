/* A replayed graph must give the bytes that direct calls do, with the spans of the moment. */
#include "tools/check/checks.h"
#include "tools/check/layers.h"

enum { HEADS = 8, MAX_SPANS = 16, LAYOUTS = 3 };

/* A residual layer, a normalising and rotating one, attention and a norm. */
typedef struct block {
    linear_rig rig;
    fv_segments *segments;
    fv_norm norm;
    buffer attended, normed;
} block;

static void run_block(trial *t, const block *b)
{
    const linear_case *c = &b->rig.data->c;
    run_linear(t, &b->rig, 0, c->rows);
    const fv_attention_args args = {b->rig.out.matrix, b->attended.matrix, c->head_dim, 0.125f, 0};
    t->ops->attention(t->stream, b->segments, &args);
    t->ops->norm(t->stream, &b->norm, &b->attended.matrix, &b->normed.matrix);
}

static void reset_block(trial *t, const block *b, table background)
{
    reset_linear(t, &b->rig, b->normed.rows);
    refill(t, &b->attended, background, b->normed.rows);
    refill(t, &b->normed, poison(background.cols), b->normed.rows);
}

static void set_spans(trial *t, const block *b, int count, int rows)
{
    fv_span spans[MAX_SPANS];
    for (int i = 0; i < count; i++)
        spans[i] = (fv_span){rows * i / count, rows * (i + 1) / count - rows * i / count};
    t->ops->segments_set(t->stream, b->segments, spans, count);
}

static fv_graph *record(trial *t, const block *b)
{
    fovea_error err;
    set_spans(t, b, 2, b->normed.rows / 2);
    t->ops->graph_begin(t->stream);
    run_block(t, b);
    fv_graph *graph = t->ops->graph_end(t->stream, &err);
    if (!graph)
        fail(t, "recording: %s", err.message);
    return graph;
}

static void compare_replays(trial *t, const linear_data *data, table background, const float *gain)
{
    const int rows = data->c.rows, counts[LAYOUTS] = {1, MAX_SPANS, 3},
              used[LAYOUTS] = {rows, rows, rows / 3};
    buffer direct[LAYOUTS] = {0}, replayed[LAYOUTS] = {0};
    block b;
    claim_device(t); /* nobody may pack a layer while a graph is being recorded */
    if (!rig_linear(t, data, &b.rig)) {
        finish(t);
        return;
    }
    b.segments = make_segments(t, HEADS, rows, MAX_SPANS);
    b.norm = (fv_norm){FV_NORM_LAYER, 1e-6f, upload(t, gain, background.cols * sizeof *gain), NULL};
    b.attended = output_matrix(t, background, rows, 0);
    b.normed = output_matrix(t, poison(background.cols), rows, 0);
    fv_graph *graph = record(t, &b);
    for (int i = 0; graph && i < LAYOUTS; i++) {
        set_spans(t, &b, counts[i], used[i]);
        t->ops->graph_replay(t->stream, graph);
        replayed[i] = download(t, &b.normed);
        reset_block(t, &b, background);
        run_block(t, &b);
        direct[i] = download(t, &b.normed);
        reset_block(t, &b, background);
    }
    t->ops->stream_wait(t->stream, NULL); /* `finish` reports any error */
    t->ops->graph_destroy(graph);
    if (finish(t))
        for (int i = 0; i < LAYOUTS; i++)
            expect_same(t, &replayed[i], &direct[i], 0, "replay against direct calls");
}

void check_graph(trial *t)
{
    static const int rows[] = {200, 784, 2100};
    if (!t->targets->backend->ops->graph_begin)
        return;
    const int head_dim = t->index % 2 ? 72 : 64, width = HEADS * head_dim;
    const linear_case c = {width,
                           3 * width,
                           .norm = FV_NORM_LAYER,
                           .head_dim = head_dim,
                           .join = 1,
                           .fused_norm = true,
                           .rows = rows[t->index / 2 % FV_COUNT(rows)]};
    const linear_data data = make_linear(t, &c);
    const table background = random_table(t, PERIOD, width, PLAIN);
    const float *gain = random_floats(t, width, 1, 0.2f);
    while (next_target(t))
        compare_replays(t, &data, background, gain);
}
