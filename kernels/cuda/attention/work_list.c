#include "kernels/cuda/attention/work_list.h"

#include <assert.h>
#include <stdlib.h>

#include "kernels/cuda/runtime/stream.h"
#include "kernels/cuda/runtime/write.h"

typedef struct tile_table {
    _Alignas(16) int count;
    _Alignas(16) fv_query_tile tiles[];
} tile_table;

struct fv_segments {
    int heads, max_spans;
    tile_table *host, *device;
};

fv_segments *fv_cuda_segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err)
{
    /* At worst each query block is a tile, and each span ends with a block that is not full. */
    const size_t max_tiles = (size_t)max_rows / FV_QUERY_BLOCK + (size_t)max_spans;
    const size_t bytes = sizeof(tile_table) + max_tiles * sizeof(fv_query_tile);
    fv_segments *segments = fv_cuda_new(sizeof *segments, err);
    if (!segments)
        return NULL;
    *segments = (fv_segments){heads, max_spans, fv_cuda_new(bytes, err),
                              fv_cuda_alloc(b, FV_MEMORY_DEVICE, bytes, err)};
    if (segments->host && segments->device)
        return segments;
    fv_cuda_segments_destroy(b, segments);
    return NULL;
}

void fv_cuda_segments_set(fv_stream *s, fv_segments *segments, const fv_span *spans, int count)
{
    assert(count <= segments->max_spans);
    const fv_cuda *cuda = s->cuda;
    const int blocks = cuda->set->wgmma ? FV_QUERY_BLOCKS_SM90 : FV_QUERY_BLOCKS_SM80;
    const int workers =
        cuda->set->wgmma ? cuda->shape.multiprocessors : 0; /* only that kernel is persistent */
    tile_table *table = segments->host;
    table->count = fv_cut_query_tiles(spans, count, blocks, segments->heads, workers, table->tiles);
    fv_cuda_write(s, segments->device, table, sizeof *table + (size_t)table->count * sizeof *table->tiles);
}

void fv_cuda_segments_destroy(fv_backend *b, fv_segments *segments)
{
    if (!segments)
        return;
    fv_cuda_free(b, FV_MEMORY_DEVICE, segments->device);
    free(segments->host);
    free(segments);
}

fv_work_list fv_work_list_of(const fv_segments *segments)
{
    return (fv_work_list){&segments->device->count, segments->device->tiles, segments->heads};
}
