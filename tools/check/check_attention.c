#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/reference/reference.h"
#include "tools/check/checks.h"

typedef enum score_shape { ORDINARY, PEAKED, RISING, FALLING, NEGATIVE, SCORE_SHAPES } score_shape;
typedef enum span_mix { EDGES, MANY_SHORT, SINGLE, SPAN_MIXES } span_mix;

enum { MAX_SPANS = 400 };

typedef struct attention_case {
    int heads, head_dim, rows, span_count;
    float scale;
    score_shape shape;
    bool nans; /* every third span holds NaN, and so do gaps between spans */
    fv_span spans[MAX_SPANS];
    table qkv;
} attention_case;

static const int HEAD_DIMS[] = {64, 72, 80, 32, 128, 72, 8, 64, 104, 16, 24, 88, 40, 48, 56, 96, 80};
static const int LENGTHS[] = {1,   2,   15,  16,  17,  31,  32,  33,  63,  64,  65,   127,
                              128, 129, 191, 192, 193, 255, 256, 257, 385, 784, 1200, 2500};

static int longest_span(const trial *t)
{
    return t->effort == EFFORT_QUICK ? 193 : t->effort == EFFORT_CPU && t->index % 5 ? 385 : 2500;
}

static void add_span(trial *t, attention_case *c, int rows)
{
    if (c->nans && random_int(t, 0, 1))
        c->rows += random_int(t, 1, 9);
    c->spans[c->span_count++] = (fv_span){c->rows, rows};
    c->rows += rows;
}

static void choose_spans(trial *t, attention_case *c, span_mix mix)
{
    const int count = (int)FV_COUNT(LENGTHS), start = random_int(t, 0, count - 1);
    for (int i = 0; mix == EDGES && i < count; i++) {
        const int rows = LENGTHS[(start + 7 * i) % count];
        if (rows <= longest_span(t) && (t->effort != EFFORT_QUICK || i % 2))
            add_span(t, c, rows);
    }
    for (int i = 0; mix == MANY_SHORT && i < (t->effort == EFFORT_GPU ? MAX_SPANS : 40); i++)
        add_span(t, c, random_int(t, 1, i % 8 ? 20 : 70));
    if (mix == SINGLE)
        add_span(t, c, FV_MIN(LENGTHS[random_int(t, count - 8, count - 1)], longest_span(t)));
    if (c->nans)
        c->rows += 5;
}

/* What is added to the scores of key `index`, in nats. The steps are large enough to overflow a stale
 * maximum in 16 bits, and the whole range to do so in 32. */
static float score_offset(score_shape shape, int index, int rows)
{
    const int steps = FV_CLAMP(rows / 40, 1, 12), step = index * (steps + 1) / rows;
    switch (shape) {
    case RISING: return (float)(step * (step + 3));
    case FALLING: return (float)(-step * (step + 3));
    case NEGATIVE: return -120;
    default: return 0;
    }
}

/* Queries repeat with the period of a table, which makes the results repeat too. The last dimension of each
 * head carries the offsets, at a strength that differs from query to query. In the first dimension, they
 * would cost every later term of an fp32 dot product its low bits, which no softmax can repair. */
static void fill_span(trial *t, const attention_case *c, fv_span span)
{
    const int width = c->heads * c->head_dim;
    for (int i = 0; i < span.rows; i++) {
        float *row = table_row(c->qkv, span.first + i);
        for (int col = 0; col < 3 * width; col++)
            row[col] = random_normal(t) * (c->shape == PEAKED && col < 2 * width ? 3.5f : 1);
        for (int col = c->head_dim - 1; c->shape >= RISING && col < width; col += c->head_dim) {
            row[col] = (float)random_int(t, 0, 4) * 2;
            row[width + col] = score_offset(c->shape, i, span.rows) / (8 * c->scale);
        }
        if (i >= PERIOD)
            memcpy(row, table_row(c->qkv, span.first + i - PERIOD), width * sizeof *row);
    }
}

static bool holds_nan(const attention_case *c, int span)
{
    return c->nans && span % 3 == 1;
}

static table expected_span(trial *t, const attention_case *c, fv_span span)
{
    const int width = c->heads * c->head_dim;
    const table out = new_table(t, FV_MIN(span.rows, PERIOD), width);
    double *scores = host_alloc(t, span.rows * sizeof *scores);
    for (int col = 0; col < width; col += c->head_dim) {
        const float *keys = table_row(c->qkv, span.first) + width + col;
        const fv_reference_head head = {keys, keys + width, c->qkv.cols, span.rows, c->head_dim, c->scale};
        for (int i = 0; i < out.rows; i++)
            fv_reference_attend(&head, table_row(c->qkv, span.first + i) + col, scores,
                                table_row(out, i) + col);
    }
    return out;
}

/* Makes an input of `rows`, with NaN outside the spans, and what each span should give. */
static void fill_spans(trial *t, attention_case *c, int rows, table *expected)
{
    c->qkv = new_table(t, rows, 3 * c->heads * c->head_dim);
    memset(c->qkv.data, POISON, (size_t)rows * c->qkv.cols * sizeof(float));
    for (int i = 0; i < c->span_count; i++)
        if (!holds_nan(c, i))
            fill_span(t, c, c->spans[i]);
    round_table(c->qkv, t->activations);
    for (int i = 0; i < c->span_count; i++)
        if (!holds_nan(c, i))
            expected[i] = expected_span(t, c, c->spans[i]);
}

static void judge(trial *t, const attention_case *c, const buffer *got, const table *expected)
{
    /* The weights and the result are each rounded. Large scores also lose fp32's last bits before exp. */
    const double bound = 2 * rounding_error(t->precision) + (c->shape == ORDINARY ? 0 : 2e-5);
    int end = 0;
    for (int i = 0; i <= c->span_count; i++) {
        const fv_span span = i < c->span_count ? c->spans[i] : (fv_span){c->rows, 0};
        const buffer gap = buffer_rows(*got, end, span.first - end),
                     own = buffer_rows(*got, span.first, span.rows);
        char what[96];
        snprintf(what, sizeof what, "the gap at row %d", end);
        expect_poison(t, &gap, what);
        snprintf(what, sizeof what, "span %d (%d rows at %d)", i, span.rows, span.first);
        if (span.rows && !holds_nan(c, i))
            expect_close(t, &own, expected[i], bound, what);
        end = span.first + span.rows;
    }
    expect_guards(t, got);
}

void check_attention(trial *t)
{
    static const char *const shapes[] = {"ordinary", "peaked", "rising", "falling", "negative"};
    static const span_mix mixes[] = {EDGES, SINGLE, EDGES, MANY_SHORT, EDGES, SINGLE, EDGES};
    static const int paddings[] = {0, 0, 8, 64};
    attention_case c = {.heads = random_int(t, 1, 3),
                        .head_dim = HEAD_DIMS[t->index % FV_COUNT(HEAD_DIMS)],
                        .shape = t->index / 2 % SCORE_SHAPES,
                        .nans = t->index % 3 == 2};
    const span_mix mix = mixes[t->index % FV_COUNT(mixes)];
    if (mix == SINGLE && t->effort == EFFORT_GPU)
        c.heads = 16;
    c.scale = (t->index % 4 == 3 ? 0.7f : 1) / sqrtf((float)c.head_dim);
    choose_spans(t, &c, mix);
    const int width = c.heads * c.head_dim, in_padding = PICK(t, paddings), out_padding = PICK(t, paddings);
    name_trial(t, "%d heads of %d, %d rows in %d spans, %s scores%s, padding %d and %d", c.heads, c.head_dim,
               c.rows, c.span_count, shapes[c.shape], c.nans ? ", NaN around" : "", in_padding, out_padding);

    table expected[MAX_SPANS] = {0};
    fill_spans(t, &c, c.rows, expected);

    while (next_target(t)) {
        const buffer qkv = input_matrix(t, c.qkv, c.rows, in_padding);
        const buffer out = output_matrix(t, poison(width), c.rows, out_padding);
        fv_segments *segments = make_segments(t, c.heads, c.rows, c.span_count);
        t->ops->segments_set(t->stream, segments, c.spans, c.span_count);
        t->ops->attention(t->stream, segments,
                          &(fv_attention_args){qkv.matrix, out.matrix, c.head_dim, c.scale, 0});
        const buffer got = download(t, &out);
        if (finish(t))
            judge(t, &c, &got, expected);
    }
}

/* With `uniform_rows`, the rows after the last span hold NaN and may be overwritten. */
void check_attention_uniform(trial *t)
{
    enum { SPARE_ROWS = 70 };
    static const int lengths[] = {50, 197, 1, 64, 257, 17, 196, 256, 261, 577, 729};
    const int length = lengths[t->index % FV_COUNT(lengths)];
    attention_case c = {.heads = t->effort == EFFORT_GPU ? 6 : 2,
                        .head_dim = HEAD_DIMS[t->index % 5],
                        .shape = t->index % 3 ? ORDINARY : PEAKED};
    c.scale = 1 / sqrtf((float)c.head_dim);
    for (int i = t->effort == EFFORT_GPU && t->index % 2 ? 8000 / (length + 30) : 3; i > 0; i--)
        add_span(t, &c, length);
    name_trial(t, "%d heads of %d, %d spans of %d", c.heads, c.head_dim, c.span_count, length);
    const int width = c.heads * c.head_dim, rows = c.rows + t->index / 2 % 2 * SPARE_ROWS;
    table expected[MAX_SPANS] = {0};
    fill_spans(t, &c, rows, expected);

    while (next_target(t)) {
        const buffer out = output_matrix(t, poison(width), rows, 0),
                     lone = output_matrix(t, poison(width), length, 0);
        fv_attention_args args = {input_matrix(t, c.qkv, rows, 0).matrix, out.matrix, c.head_dim, c.scale,
                                  length};
        fv_segments *segments = make_segments(t, c.heads, rows, c.span_count);
        t->ops->segments_set(t->stream, segments, c.spans, c.span_count);
        t->ops->attention(t->stream, segments, &args);
        args.qkv = fv_matrix_rows(args.qkv, c.rows - length, length);
        args.out = lone.matrix;
        t->ops->segments_set(t->stream, segments, c.spans, 1);
        t->ops->attention(t->stream, segments, &args);
        const buffer got = download(t, &out), alone = download(t, &lone);
        if (!finish(t))
            continue;
        judge(t, &c, &got, expected);
        expect_same(t, &alone, &got, c.rows - length, "the last span, alone");
        expect_guards(t, &alone);
    }
}

/* The input repeats every `qkv.rows` rows, so a span of `length` at any multiple of that is the same item.
 * One lies in slot `chosen`, and the other slots are cut up at random. */
static int crowd_spans(trial *t, table qkv, int length, int slots, int chosen, fv_span *spans)
{
    int count = 0;
    for (int slot = 0; slot < slots; slot++) {
        const int cut = slot == chosen ? length : random_int(t, 1, qkv.rows - 1);
        spans[count++] = (fv_span){slot * qkv.rows, cut};
        if (slots > 1)
            spans[count++] = (fv_span){slot * qkv.rows + cut, qkv.rows - cut};
    }
    return count;
}

static void compare_crowds(trial *t, table qkv, int head_dim, int length, buffer *baseline)
{
    enum { CROWDS = 5 };
    const int most = t->effort == EFFORT_GPU ? FV_MIN(MAX_SPANS / 2, 33000 / qkv.rows) : 4;
    const int slots[CROWDS] = {1, 2, 2, 3, most}, chosen[CROWDS] = {0, 0, 1, 1, most - 1},
              width = qkv.cols / 3;
    const buffer in = input_matrix(t, qkv, most * qkv.rows, 0),
                 out = output_matrix(t, poison(width), in.rows, 0);
    fv_segments *segments = make_segments(t, width / head_dim, in.rows, 2 * most);
    buffer got[CROWDS];
    for (int i = 0; i < CROWDS; i++) {
        fv_span spans[MAX_SPANS];
        const int rows = slots[i] * qkv.rows, count = crowd_spans(t, qkv, length, slots[i], chosen[i], spans);
        const fv_attention_args args = {fv_matrix_rows(in.matrix, 0, rows),
                                        fv_matrix_rows(out.matrix, 0, rows), head_dim,
                                        4 / sqrtf((float)head_dim), 0};
        refill(t, &out, poison(width), rows);
        t->ops->segments_set(t->stream, segments, spans, count);
        t->ops->attention(t->stream, segments, &args);
        got[i] = download_rows(t, &out, chosen[i] * qkv.rows, length);
    }
    if (!finish(t))
        return;
    if (!baseline->data)
        *baseline = got[0];
    for (int i = 0; i < CROWDS; i++) {
        char what[64];
        snprintf(what, sizeof what, "in slot %d of %d against alone", chosen[i], slots[i]);
        expect_same(t, &got[i], baseline, 0, what);
    }
}

void check_attention_invariance(trial *t)
{
    static const int lengths[] = {50, 130, 197, 257, 784, 1200, 2500};
    const int length = FV_MIN(lengths[t->index % FV_COUNT(lengths)], t->effort == EFFORT_GPU ? 2500 : 600);
    const int head_dim = HEAD_DIMS[t->index % 5], heads = t->effort == EFFORT_GPU ? 16 : 2;
    name_trial(t, "%d heads of %d, an item of %d rows", heads, head_dim, length);
    const table qkv = random_table(t, length + 3, 3 * heads * head_dim, PLAIN);
    while (next_target(t)) {
        buffer baseline = {0};
        compare_crowds(t, qkv, head_dim, length, &baseline);
        if (t->target->twin) {
            use_twin(t);
            compare_crowds(t, qkv, head_dim, length, &baseline);
        }
    }
}
