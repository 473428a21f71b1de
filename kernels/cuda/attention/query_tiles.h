/* How attention's work is cut into tiles. It is plain arithmetic on shapes, and no choice made here changes
 * a result's bits. */
#ifndef FV_KERNELS_CUDA_ATTENTION_QUERY_TILES_H
#define FV_KERNELS_CUDA_ATTENTION_QUERY_TILES_H

#include "kernels/backend.h"

FV_BEGIN_C

enum {
    /* Queries are counted in blocks of this many from the first row of their span, so that a row has the same
     * neighbours in its warp wherever the span lies in a batch. */
    FV_QUERY_BLOCK = 64,
    FV_QUERY_BLOCKS_SM80 = 2, /* in a tile of the sm80 and fp32 kernels */
    FV_QUERY_BLOCKS_SM90 = 3, /* in a tile of the sm90 kernel */
};

/* What a thread block does for one head: some of a span's queries, against all of its keys. */
typedef struct fv_query_tile {
    fv_span keys, queries;
} fv_query_tile;

/* Cuts spans into tiles of at most `blocks` query blocks, and returns how many. The tiles that take longest
 * come first. `tiles` must have room for one to each query block.
 *
 * `workers` is the number of thread blocks that will share the work, or 0 if that is not fixed. Where the
 * last wave of tiles would leave some of them idle, the spans are cut finer. */
int fv_cut_query_tiles(const fv_span *spans, int count, int blocks, int heads, int workers,
                       fv_query_tile *tiles);

FV_END_C
#endif
