#include "kernels/cuda/attention/query_tiles.h"

#include <stdlib.h>

static int longest_first(const void *left, const void *right)
{
    const fv_query_tile *a = left, *b = right;
    const int64_t work_a = (int64_t)a->keys.rows * FV_DIV_UP(a->queries.rows, FV_QUERY_BLOCK);
    const int64_t work_b = (int64_t)b->keys.rows * FV_DIV_UP(b->queries.rows, FV_QUERY_BLOCK);
    if (work_a != work_b)
        return work_a > work_b ? -1 : 1;
    return a->queries.first - b->queries.first; /* neighbours share their keys in the cache */
}

int fv_cut_query_tiles(const fv_span *spans, int count, int blocks, int heads, int workers,
                       fv_query_tile *tiles)
{
    int fewest = 0, made = 0;
    for (int i = 0; i < count; i++)
        fewest += FV_DIV_UP(spans[i].rows, blocks * FV_QUERY_BLOCK);
    /* This many more tiles fit into the last wave. The spans share them evenly. */
    int spare = workers ? FV_ROUND_UP(fewest * heads, workers) / heads - fewest : 0;

    for (int i = 0; i < count; i++) {
        const fv_span span = spans[i];
        const int total = FV_DIV_UP(span.rows, FV_QUERY_BLOCK), least = FV_DIV_UP(total, blocks);
        const int extra = FV_MIN(FV_DIV_UP(spare, count - i), total - least), pieces = least + extra;
        spare -= extra;
        for (int piece = 0, at = 0; piece < pieces; piece++) {
            const int share = (total / pieces + (piece < total % pieces)) * FV_QUERY_BLOCK;
            tiles[made++] = (fv_query_tile){span, {span.first + at, FV_MIN(share, span.rows - at)}};
            at += share;
        }
    }
    qsort(tiles, (size_t)made, sizeof *tiles, longest_first);
    return made;
}
