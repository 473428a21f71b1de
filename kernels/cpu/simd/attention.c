/* Feeds softmax.h's tiles: from a span of rows, or from the slots of windows. */
#include "kernels/cpu/simd/softmax.h"

/* ---- Spans ---- */

/* One head of a span's queries, keys, values or results. */
typedef struct head_rows {
    float *first;
    size_t stride;
} head_rows;

/* Appends the addresses of some rows to a list, and returns its new end. */
static const float **list_rows(const float **end, head_rows head, fv_range rows)
{
    for (int i = rows.first; i < rows.first + rows.count; i++)
        *end++ = head.first + i * head.stride;
    return end;
}

static fv_range tile_of(int query, int count)
{
    return (fv_range){query, FV_MIN(TILE, count - query)};
}

/* A layer's result seldom fits L2. So a tile of queries is read just before its first block of keys and
 * written just after its last, and each tile's arithmetic hides the fetching of what comes next. */
static void run(const fv_attention_args *args, fv_span span, int head, fv_range queries,
                fv_attention_scratch *s)
{
    const int head_dim = args->head_dim, blocks = FV_DIV_UP(span.rows, FV_BLOCK_KEYS),
              tiles = FV_DIV_UP(queries.count, TILE);
    const size_t col = (size_t)head * head_dim, width = args->qkv.cols / 3, stride = args->qkv.stride;
    const head_rows in = {fv_row(&args->qkv, span.first + queries.first) + col, stride},
                    out = {fv_row(&args->out, span.first + queries.first) + col, args->out.stride},
                    keys = {fv_row(&args->qkv, span.first) + width + col, stride},
                    values = {keys.first + width, stride};
    for (int block = 0; block < blocks; block++) {
        const bool first = block == 0, last = block == blocks - 1;
        const fv_range now = fv_share(span.rows, ROWS, blocks, block),
                       next = fv_share(span.rows, ROWS, blocks, block + 1);
        /* The last key is repeated to fill a tile, which leaves the highest score as it is. */
        for (int i = 0; i < FV_ROUND_UP(now.count, ROWS); i++) {
            const size_t at = (now.first + FV_MIN(i, now.count - 1)) * stride;
            copy_key(s, i, keys.first + at, values.first + at, head_dim);
        }
        for (int q = 0; q < queries.count; q += TILE) {
            const fv_range own = tile_of(q, queries.count);
            const query_tile tile = tile_at(s, q, head_dim);
            const float *rows[2 * TILE + 2 * FV_BLOCK_KEYS], **end = rows;
            if (first) {
                list_rows(rows, in, own);
                start_tile(tile, rows, own.count, head_dim, args->scale * LOG2_E);
            }
            if (last) {
                end = list_rows(end, out, own);
            } else {
                fv_range share = fv_share(next.count, 1, tiles, q / TILE);
                share.first += next.first;
                end = list_rows(list_rows(end, keys, share), values, share);
            }
            if (first)
                end = list_rows(end, in, tile_of(q + TILE, queries.count));
            const int count = (int)(end - rows), fetches = FV_DIV_UP(now.count, ROWS) + head_dim / ROWS;
            attend_tile(s, tile, own.count, now.count, head_dim, NULL,
                        &(row_lookahead){rows, count, FV_DIV_UP(count, fetches)});
            if (last)
                finish_tile(tile, (float *const *)rows, own.count, head_dim);
        }
    }
}

/* ---- Windows ---- */

/* One head of one window. Slots keep their places, so that the bias lines up; empty ones read zeros. */
typedef struct window {
    int size;                           /* without the empty slots at its end */
    const float *in[3 * FV_MAX_WINDOW]; /* [query, key, value][size] */
    float *out[FV_MAX_WINDOW];
    float absence[FV_MAX_WINDOW];
    int32_t groups[FV_MAX_WINDOW + TILE];
} window;

static const float ZEROS[FV_MAX_HEAD_DIM];

static void find_window(const fv_window_args *args, int bias_head, int item, window *w)
{
    const int sharing = fv_heads_sharing(args, bias_head), number = item / sharing;
    const int head = bias_head + item % sharing * (args->bias ? args->bias_heads : 1);
    int size = args->size;
    while (size && fv_slot_row(fv_window_slot(args, number, size - 1)) == FV_NO_ROW)
        size--;
    w->size = size;
    for (int i = 0; i < size; i++) {
        const fv_slot slot = fv_window_slot(args, number, i);
        const int row = fv_slot_row(slot);
        w->in[i] = row >= 0 ? fv_head_row(&args->q, row, head) : ZEROS;
        w->in[size + i] = row == FV_NO_ROW ? ZEROS : fv_slot_vector(args, slot, head, false);
        w->in[2 * size + i] = row == FV_NO_ROW ? ZEROS : fv_slot_vector(args, slot, head, true);
        w->out[i] = row >= 0 ? fv_head_row(&args->out, row, head) : NULL;
        w->absence[i] = row == FV_NO_ROW ? ABSENT : 0;
        w->groups[i] = fv_slot_group(slot);
    }
    for (int i = size; i % ROWS; i++)
        w->absence[i] = ABSENT;
}

/* Lays the bias out as [tile of queries][key][TILE], scaled by log2(e) as the scores are. */
static void transpose_bias(const float *bias, int size, float *out)
{
    for (int first = 0; first < size; first += TILE)
        for (int key = 0; key < FV_ROUND_UP(size, ROWS); key++)
            for (int query = first; query < first + TILE; query++)
                *out++ = query < size && key < size ? bias[query * size + key] * LOG2_E : 0;
}

static void attend_window(const fv_window_args *args, const window *w, row_lookahead *ahead,
                          fv_attention_scratch *s)
{
    const int head_dim = args->head_dim, size = w->size, blocks = FV_DIV_UP(size, FV_BLOCK_KEYS);
    for (int q = 0; q < size; q += TILE)
        start_tile(tile_at(s, q, head_dim), w->in + q, FV_MIN(TILE, size - q), head_dim,
                   args->scale * LOG2_E);
    for (int block = 0; block < blocks; block++) {
        const fv_range keys = fv_share(size, ROWS, blocks, block);
        for (int i = 0; i < FV_ROUND_UP(keys.count, ROWS); i++) {
            const int slot = keys.first + FV_MIN(i, keys.count - 1);
            copy_key(s, i, w->in[size + slot], w->in[2 * size + slot], head_dim);
        }
        for (int q = 0; q < size; q += TILE) {
            const float *bias = s->bias + q * FV_ROUND_UP(args->size, ROWS) + keys.first * TILE;
            const offsets extra = {args->bias ? bias : NULL, w->absence + keys.first, w->groups + q,
                                   w->groups + keys.first};
            attend_tile(s, tile_at(s, q, head_dim), size - q, keys.count, head_dim, &extra, ahead);
        }
    }
    for (int q = 0; q < size; q += TILE)
        finish_tile(tile_at(s, q, head_dim), w->out + q, FV_MIN(TILE, size - q), head_dim);
}

static void window_attention(const fv_window_args *args, int bias_head, fv_range items,
                             fv_attention_scratch *s)
{
    window both[2] = {0};
    if (args->bias)
        transpose_bias(fv_window_bias(args, bias_head), args->size, s->bias);
    find_window(args, bias_head, items.first, &both[0]);
    for (int i = 0; i < items.count; i++) {
        window *next = &both[(i + 1) % 2];
        next->size = 0;
        if (i + 1 < items.count)
            find_window(args, bias_head, items.first + i + 1, next);
        row_lookahead ahead = {next->in, 3 * next->size, ROWS};
        attend_window(args, &both[i % 2], &ahead, s);
    }
}

const fv_attention_kernel FV_FOR_ISA(fv_attention) = {LANES, TILE, run, window_attention};
