#include <math.h>
#include <string.h>

#include "kernels/host/host.h"
#include "tools/check/checks.h"
#include "tools/check/windows.h"

/* What becomes of a row of the output. The inputs of all but the attended ones hold NaN. */
typedef enum row_fate { UNTOUCHED, ATTENDED, SPOILT } row_fate;

typedef struct window_trial {
    window_data data;
    int32_t live; /* 0 if the call does not say */
    int lone;     /* the window that is run again by itself */
    row_fate *fates;
    table qkv, expected;
} window_trial;

static int window_row(const window_data *data, int window, int index)
{
    return fv_slot_row(fv_window_slot(&data->args, window, index));
}

static void decide_fates(trial *t, window_trial *w)
{
    const window_data *data = &w->data;
    const int windows = w->live ? w->live : data->c.count;
    w->lone = windows - 1;
    w->fates = host_alloc(t, data->rows * sizeof *w->fates);
    for (int row = 0; row < data->rows; row++)
        w->fates[row] = UNTOUCHED;
    for (int window = 0; window < windows; window++) {
        const bool spoilt = t->index % 3 == 2 && window % 5 == 1 && window != w->lone;
        for (int i = 0; i < data->c.size; i++)
            if (window_row(data, window, i) >= 0)
                w->fates[window_row(data, window, i)] = spoilt ? SPOILT : ATTENDED;
    }
}

static void prepare(trial *t, window_trial *w)
{
    const window_data *data = &w->data;
    const int rows = window_matrix_rows(data), cols = window_matrix_cols(data);
    decide_fates(t, w);
    w->qkv = data->c.layout == PLANAR ? random_table(t, 3 * rows, cols, PLAIN)
                                      : random_table(t, rows, 3 * cols, PLAIN);
    for (int row = 0; row < w->qkv.rows; row++)
        if (w->fates[row % data->rows] != ATTENDED)
            memset(table_row(w->qkv, row), POISON, w->qkv.cols * sizeof(float));
    w->expected = new_table(t, rows, cols);
    fv_window_args args = data->args;
    args.live = w->live ? &w->live : NULL;
    attach_windows(data, &args, table_matrix(w->qkv), table_matrix(w->expected));
    reference.backend->ops->window_attention(reference.stream, &args);
    for (int row = 0; row < rows; row++)
        if (w->fates[row % data->rows] != ATTENDED)
            memset(table_row(w->expected, row), 0, cols * sizeof(float));
}

/* Where there are graphs, `live` gets its value only after the call has been recorded. */
static void call_with_live(trial *t, fv_window_args args, const int32_t *live)
{
    int32_t *on_device = device_alloc(t, sizeof *live);
    args.live = on_device;
    if (!t->ops->graph_begin) {
        t->ops->copy(t->stream, on_device, live, sizeof *live);
        t->ops->window_attention(t->stream, &args);
        return;
    }
    fovea_error err;
    t->ops->copy(t->stream, on_device, &args.count, sizeof *live);
    t->ops->stream_wait(t->stream, NULL); /* `finish` reports any error */
    t->ops->graph_begin(t->stream);
    t->ops->window_attention(t->stream, &args);
    fv_graph *graph = t->ops->graph_end(t->stream, &err);
    if (!graph) {
        fail(t, "recording: %s", err.message);
        return;
    }
    t->ops->copy(t->stream, on_device, live, sizeof *live);
    t->ops->graph_replay(t->stream, graph);
    t->ops->stream_wait(t->stream, NULL);
    t->ops->graph_destroy(graph);
}

static void call_one_window(trial *t, fv_window_args args, int window)
{
    fv_heads *const arrays[] = {&args.q, &args.k, &args.v, &args.out};
    const size_t first = (size_t)window * args.size;
    for (size_t i = 0; !args.slots && i < FV_COUNT(arrays); i++)
        arrays[i]->data =
            (char *)arrays[i]->data + first * arrays[i]->row_stride * fv_dtype_size(t->activations);
    if (args.slots)
        args.slots += first;
    args.count = 1;
    t->ops->window_attention(t->stream, &args);
}

static void expect_same_alone(trial *t, const window_trial *w, const buffer *got, const buffer *alone)
{
    for (int i = 0; i < w->data.c.size; i++) {
        for (int row = window_row(&w->data, w->lone, i); row >= 0 && row < got->rows; row += w->data.rows) {
            if (memcmp(got->data + row * got->stride, alone->data + row * alone->stride, got->row_bytes) != 0)
                fail(t, "row %d (slot %d of window %d) has other bits when its window runs alone", row, i,
                     w->lone);
        }
    }
}

/* Overwrites `got`. */
static void judge(trial *t, const window_trial *w, const buffer *got)
{
    for (int row = 0; row < got->rows; row++) {
        const row_fate fate = w->fates[row % w->data.rows];
        uint8_t *bytes = got->data + row * got->stride;
        if (fate == UNTOUCHED && (bytes[0] != POISON || memcmp(bytes, bytes + 1, got->row_bytes - 1) != 0))
            fail(t, "wrote row %d, which is in no live window", row);
        if (fate != ATTENDED)
            memset(bytes, 0, got->row_bytes);
    }
    /* The weights and the result are each rounded, and the bias may be. fp32 is held to a fixed bound. */
    const double roundings = w->data.c.bias_heads ? 2.5 : 2;
    expect_close(t, got, w->expected,
                 t->activations == FV_F32 ? 1e-5 : roundings * rounding_error(t->activations), "output");
    expect_guards(t, got);
}

static void check_case(trial *t, const window_case *c)
{
    static const int paddings[] = {0, 0, 8, 64};
    window_trial w = {.data = make_windows(t, c)};
    const int in_padding = PICK(t, paddings), out_padding = PICK(t, paddings);
    if (c->count > 1 && random_int(t, 0, 3) == 0)
        w.live = random_int(t, c->count / 2, c->count);
    w.data.args.scale *= t->index % 5 == 3 ? 2.5f : 1;
    name_trial(t, ", live %d, padding %d and %d%s", w.live, in_padding, out_padding,
               t->index % 3 == 2 ? ", NaN around" : "");
    prepare(t, &w);
    while (next_target(t)) {
        const buffer out = output_matrix(t, poison(w.expected.cols), w.expected.rows, out_padding);
        const fv_window_args args = upload_windows(t, &w.data, w.qkv, in_padding, &out);
        if (w.live)
            call_with_live(t, args, &w.live);
        else
            t->ops->window_attention(t->stream, &args);
        const buffer got = download(t, &out);
        refill(t, &out, poison(w.expected.cols), out.rows);
        call_one_window(t, args, w.lone);
        const buffer alone = download(t, &out);
        if (!finish(t))
            continue;
        expect_same_alone(t, &w, &got, &alone);
        judge(t, &w, &got);
    }
}

void check_windows_edges(trial *t)
{
    static const int sizes[] = {49, 64, 1,  60, 16, 17, 144, 33, 2,  65,  256, 15,  32,  7,  48,
                                63, 8,  80, 9,  31, 96, 128, 81, 97, 129, 127, 192, 193, 255};
    static const int head_dims[] = {32, 64, 80, 32, 72, 8, 32, 16, 24, 40, 48, 56, 64, 128, 104};
    static const slot_pattern patterns[] = {SCATTERED, IN_ORDER, RAGGED, SCATTERED};
    window_case c = {.size = sizes[t->index % FV_COUNT(sizes)],
                     .heads = random_int(t, 1, 4),
                     .head_dim = head_dims[t->index % FV_COUNT(head_dims)],
                     .layout = random_int(t, 0, 2) ? PACKED : PLANAR,
                     .pattern = patterns[t->index % FV_COUNT(patterns)]};
    c.count = random_int(t, 1, c.size > 65 ? 3 : 9);
    c.bias_heads = random_int(t, 0, 2) ? random_int(t, 0, 2) ? c.heads : FV_DIV_UP(c.heads, 2) : 0;
    check_case(t, &c);
}

/* Real shapes, in numbers that make a GPU's blocks take several windows each. */
void check_windows_towers(trial *t)
{
    static const window_case cases[] = {
        {49, 1024, 3, 32, 3, PACKED, SHIFTED, 7, 56},
        {49, 9 * 24, 6, 32, 6, PACKED, SHIFTED, 7, 17},
        {64, 84, 16, 80, 0, PACKED, .pattern = RAGGED},
        {144, 4 * 24, 4, 32, 4, PACKED, SHIFTED, 12, 24},
        {60, 1, 2880, 32, 40, PLANAR, .pattern = IN_ORDER},
        {49, 100, 24, 32, 24, PACKED, .pattern = IN_ORDER},
        {60, 40, 72, 32, 0, PLANAR, .pattern = IN_ORDER},
        {3, 70000, 1, 32, 1, PACKED, .pattern = SCATTERED}, /* beyond a CUDA grid's y and z */
        {2, 1, 70000, 32, 7, PLANAR, .pattern = IN_ORDER},
        {256, 20, 4, 64, 4, PACKED, SHIFTED, 16, 30},
    };
    window_case c = cases[t->index % FV_COUNT(cases)];
    if (t->effort != EFFORT_GPU) {
        c.count = FV_MIN(c.count, c.size > 100 ? 4 : 9);
        c.heads = FV_MIN(c.heads, c.count == 1 ? 90 : 6);
        c.bias_heads = FV_MIN(c.bias_heads, c.heads);
    }
    check_case(t, &c);
}
