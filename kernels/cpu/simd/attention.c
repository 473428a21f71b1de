/* Feeds softmax.h's tiles: from a span of rows, or from the slots of windows. */
#include "kernels/cpu/simd/softmax.h"

/* ---- Spans ---- */

static void run(const fv_attention_args *args, fv_span span, int head, fv_range queries,
                fv_attention_scratch *s)
{
    const int head_dim = args->head_dim, blocks = FV_DIV_UP(span.rows, FV_BLOCK_KEYS);
    const size_t col = (size_t)head * head_dim, width = args->qkv.cols / 3, stride = args->qkv.stride;
    const float *first_key = fv_row(&args->qkv, span.first) + width + col, *in[FV_BLOCK_QUERIES],
                *later[2 * FV_BLOCK_KEYS];
    float *out[FV_BLOCK_QUERIES];
    for (int q = 0; q < queries.count; q++) {
        in[q] = fv_row(&args->qkv, span.first + queries.first + q) + col;
        out[q] = fv_row(&args->out, span.first + queries.first + q) + col;
    }
    for (int q = 0; q < queries.count; q += TILE)
        start_tile(tile_at(s, q, head_dim), in + q, FV_MIN(TILE, queries.count - q), head_dim,
                   args->scale * LOG2_E);
    for (int block = 0; block < blocks; block++) {
        const fv_range keys = fv_share(span.rows, ROWS, blocks, block);
        /* The last key is repeated to fill a tile, which leaves the highest score as it is. */
        for (int i = 0; i < FV_ROUND_UP(keys.count, ROWS); i++) {
            const float *key = first_key + (keys.first + FV_MIN(i, keys.count - 1)) * stride;
            copy_key(s, i, key, key + width, head_dim);
        }
        const int next = keys.first + keys.count;
        row_lookahead ahead = {later, 2 * FV_MIN(FV_BLOCK_KEYS, span.rows - next), 2};
        for (int i = 0; i < ahead.count; i++)
            later[i] = first_key + (next + i / 2) * stride + i % 2 * width;
        for (int q = 0; q < queries.count; q += TILE)
            attend_tile(s, tile_at(s, q, head_dim), queries.count - q, keys.count, head_dim, NULL, &ahead);
    }
    for (int q = 0; q < queries.count; q += TILE)
        finish_tile(tile_at(s, q, head_dim), out + q, FV_MIN(TILE, queries.count - q), head_dim);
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
