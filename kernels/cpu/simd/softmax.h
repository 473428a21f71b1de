/* Attention with a running softmax, computed transposed: each lane is one query. So the softmax needs no sums
 * across lanes, keys and values are only ever broadcast, and a head of 72 wastes nothing. */
#ifndef FV_KERNELS_CPU_SIMD_SOFTMAX_H
#define FV_KERNELS_CPU_SIMD_SOFTMAX_H

#include "kernels/cpu/simd/functions.h"

enum {
    ROWS = ATTENTION_ROWS, /* keys, or columns of a head, whose sums are in registers at once */
    VECTORS = ATTENTION_VECTORS,
    TILE = VECTORS * LANES, /* queries */
    PITCH = FV_KEY_PITCH,
};

_Static_assert(FV_BLOCK_QUERIES % TILE == 0 && TILE <= (int)FV_MAX_QUERY_TILE,
               "the scratch holds whole tiles");
_Static_assert(FV_BLOCK_KEYS % ROWS == 0 && FV_COLUMN_MULTIPLE % ROWS == 0, "keys and heads are whole tiles");
_Static_assert(PITCH >= (int)FV_MAX_HEAD_DIM && PITCH % LANES == 0,
               "copy_key stores whole vectors, and they must fit in a row of the scratch");
_Static_assert(FV_MAX_WINDOW <= (int)FV_BLOCK_QUERIES, "the scratch holds all the queries of a window");

/* Up to TILE queries. They are scaled by log2(e), so that the softmax can use exp2. */
typedef struct query_tile {
    float *queries, *sums;  /* [head_dim][TILE] */
    float *highest, *total; /* [TILE]: the largest score so far, and the sum of exp2(score - highest) */
} query_tile;

/* The rows that are needed next. They are prefetched `pace` at a time between multiplications. */
typedef struct row_lookahead {
    const float **rows;
    int count, pace;
} row_lookahead;

/* What a window adds to the scores of a tile of queries and a block of keys. */
typedef struct offsets {
    const float *bias;    /* [key][TILE], or null */
    const float *absence; /* by key: 0, or ABSENT */
    const int32_t *query_groups, *key_groups;
} offsets;

#define ABSENT (-1e30f) /* finite, so that a block of such keys alone gives no NaN */

static query_tile tile_at(fv_attention_scratch *s, int query, int head_dim)
{
    const size_t at = (size_t)query * head_dim;
    return (query_tile){s->queries + at, s->sums + at, s->highest + query, s->total + query};
}

/* sums[i] = the sum over k of a[i * row_step + k * depth_step] * b[k], where b's rows are TILE apart. */
ALWAYS_INLINE void multiply(vfloat sums[ROWS][VECTORS], int vectors, const float *a, int row_step,
                            int depth_step, const float *b, int depth)
{
    for_unrolled (int i = 0; i < ROWS; i++) {
        for_unrolled (int j = 0; j < vectors; j++)
            sums[i][j] = vsplat(0);
    }
    const float *end = b + depth * TILE;
    do {
        vfloat lanes[VECTORS];
        for_unrolled (int j = 0; j < vectors; j++)
            lanes[j] = vload(b + j * LANES);
        for_unrolled (int i = 0; i < ROWS; i++) {
            const vfloat factor = vsplat(a[i * row_step]);
            for_unrolled (int j = 0; j < vectors; j++)
                sums[i][j] = vfma(factor, lanes[j], sums[i][j]);
        }
        a += depth_step;
    } while ((b += TILE) < end);
}

ALWAYS_INLINE void fetch_rows(row_lookahead *ahead, int head_dim)
{
    for (int i = FV_MIN(ahead->pace, ahead->count); i > 0; i--, ahead->count--, ahead->rows++)
        for (int d = 0; d < head_dim; d += 16)
            __builtin_prefetch(*ahead->rows + d, 0, 2);
}

ALWAYS_INLINE vfloat score_offset(const offsets *extra, int key, int lane)
{
    const vint apart = (vint)vload((const float *)extra->query_groups + lane) != extra->key_groups[key];
    const vfloat offset = vselect(apart, vsplat(FV_GROUP_MASK * LOG2_E), vsplat(0)) + extra->absence[key];
    return extra->bias ? offset + vload(extra->bias + key * TILE + lane) : offset;
}

/* Fills the scratch's scores, and raises `highest` to cover them. */
ALWAYS_INLINE void score(fv_attention_scratch *s, const float *queries, int vectors, int keys, int head_dim,
                         const offsets *extra, vfloat highest[VECTORS], row_lookahead *ahead)
{
    for (int key = 0; key < keys; key += ROWS) {
        vfloat sums[ROWS][VECTORS];
        fetch_rows(ahead, head_dim);
        multiply(sums, vectors, s->keys + key * PITCH, PITCH, 1, queries, head_dim);
        for_unrolled (int i = 0; i < ROWS; i++) {
            for_unrolled (int j = 0; j < vectors; j++) {
                if (extra)
                    sums[i][j] += score_offset(extra, key + i, j * LANES);
                vstore(s->scores + (key + i) * TILE + j * LANES, sums[i][j]);
                highest[j] = vmax(highest[j], sums[i][j]);
            }
        }
    }
}

ALWAYS_INLINE void attend(fv_attention_scratch *s, query_tile tile, int vectors, int keys, int head_dim,
                          const offsets *extra, row_lookahead *ahead)
{
    vfloat highest[VECTORS], fade[VECTORS], total[VECTORS];
    for_unrolled (int j = 0; j < vectors; j++)
        highest[j] = vload(tile.highest + j * LANES);
    score(s, tile.queries, vectors, keys, head_dim, extra, highest, ahead);

    for_unrolled (int j = 0; j < vectors; j++)
        total[j] = vsplat(0);
    for (float *scores = s->scores; scores < s->scores + keys * TILE; scores += TILE) {
        for_unrolled (int j = 0; j < vectors; j++) {
            const vfloat probability = vexp2_falling(vload(scores + j * LANES) - highest[j]);
            vstore(scores + j * LANES, probability);
            total[j] += probability;
        }
    }
    for_unrolled (int j = 0; j < vectors; j++) {
        fade[j] = vexp2_falling(vload(tile.highest + j * LANES) - highest[j]);
        vstore(tile.highest + j * LANES, highest[j]);
        vstore(tile.total + j * LANES, vfma(vload(tile.total + j * LANES), fade[j], total[j]));
    }

    for (int d = 0; d < head_dim; d += ROWS) {
        vfloat sums[ROWS][VECTORS];
        fetch_rows(ahead, head_dim);
        multiply(sums, vectors, s->values + d, 1, PITCH, s->scores, keys);
        for_unrolled (int i = 0; i < ROWS; i++) {
            for_unrolled (int j = 0; j < vectors; j++) {
                float *old = tile.sums + (d + i) * TILE + j * LANES;
                vstore(old, vfma(vload(old), fade[j], sums[i][j]));
            }
        }
    }
}

/* Gives the compiler a constant width to unroll. */
ALWAYS_INLINE void attend_tile(fv_attention_scratch *s, query_tile tile, int queries, int keys, int head_dim,
                               const offsets *extra, row_lookahead *ahead)
{
    if (queries <= LANES)
        attend(s, tile, 1, keys, head_dim, extra, ahead);
    else if (queries <= 2 * LANES)
        attend(s, tile, 2, keys, head_dim, extra, ahead);
    else
        attend(s, tile, VECTORS, keys, head_dim, extra, ahead);
}

/* Keys and values are copied because the input's rows are far apart, often by a power of two, and would evict
 * each other from the cache. */
ALWAYS_INLINE void copy_key(fv_attention_scratch *s, int index, const float *key, const float *value,
                            int head_dim)
{
    for (int d = 0; d < head_dim; d += LANES) {
        vstore(s->keys + index * PITCH + d, vload_some(key + d, head_dim - d));
        vstore(s->values + index * PITCH + d, vload_some(value + d, head_dim - d));
    }
}

/* Spare lanes repeat the last query. */
static void start_tile(query_tile tile, const float *const *queries, int count, int head_dim, float scale)
{
    for (int lane = 0; lane < (count <= 2 * LANES ? count : TILE); lane += LANES) {
        vstore(tile.highest + lane, vsplat(-INFINITY));
        vstore(tile.total + lane, vsplat(0));
        for (int d = 0; d < head_dim; d += LANES) {
            vfloat square[LANES];
            for_unrolled (int i = 0; i < LANES; i++)
                square[i] = vload_some(queries[FV_MIN(lane + i, count - 1)] + d, head_dim - d) * scale;
            vtranspose(square);
            for_unrolled (int i = 0; i < LANES; i++) {
                if (i >= FV_COLUMN_MULTIPLE && d + i >= head_dim)
                    break;
                vstore(tile.queries + (d + i) * TILE + lane, square[i]);
                vstore(tile.sums + (d + i) * TILE + lane, vsplat(0));
            }
        }
    }
}

/* A query whose `out` is null has no result. */
static void finish_tile(query_tile tile, float *const *out, int count, int head_dim)
{
    for (int lane = 0; lane < count; lane += LANES) {
        const vfloat inverse = 1 / vload(tile.total + lane);
        for (int d = 0; d < head_dim; d += LANES) {
            vfloat square[LANES];
            for_unrolled (int i = 0; i < LANES; i++)
                square[i] = vload(tile.sums + FV_MIN(d + i, head_dim - 1) * TILE + lane) * inverse;
            vtranspose(square);
            for_unrolled (int i = 0; i < LANES; i++)
                if (lane + i < count && out[lane + i])
                    vstore_some(out[lane + i] + d, square[i], head_dim - d);
        }
    }
}

#endif
