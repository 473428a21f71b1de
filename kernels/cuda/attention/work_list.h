/* A batch's spans, as the list of tiles that the attention kernels work through. */
#ifndef FV_KERNELS_CUDA_ATTENTION_WORK_LIST_H
#define FV_KERNELS_CUDA_ATTENTION_WORK_LIST_H

#include "kernels/cuda/attention/query_tiles.h"

FV_BEGIN_C

/* Both the tiles and their count are in device memory, so that a recorded graph serves any batch. The kernels
 * take each tile once for each head: their work number n is tile n / heads, and head n % heads. */
typedef struct fv_work_list {
    const int *count;
    const fv_query_tile *tiles;
    int heads;
} fv_work_list;

fv_segments *fv_cuda_segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err);
void fv_cuda_segments_set(fv_stream *s, fv_segments *segments, const fv_span *spans, int count);
void fv_cuda_segments_destroy(fv_backend *b, fv_segments *segments);

fv_work_list fv_work_list_of(const fv_segments *segments);

FV_END_C
#endif
