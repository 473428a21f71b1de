#include "pipeline/engine/device/pinned_transfer.h"

#include <string.h>

enum { SLICE_BYTES = 512 << 10 }; /* one thread's share of a copy: enough to be worth waking it */

/* The part of a device's area that one pinned chunk holds. */
typedef struct chunk {
    uint8_t *pinned;
    fv_event *crossed;
    size_t offset, bytes;
    const fv_parcel *parcels;
    int count;
    bool upward;
} chunk;

fovea_status fv_conveyor_open(fv_conveyor *conveyor, fv_backend *backend, size_t chunk_bytes, int threads,
                              fovea_error *err)
{
    const fv_backend_ops *ops = backend->ops;
    *conveyor =
        (fv_conveyor){.backend = backend, .chunk_bytes = chunk_bytes, .gate = PTHREAD_MUTEX_INITIALIZER};
    if (!(conveyor->stream = ops->stream_create(backend, err)) ||
        !(conveyor->pinned = ops->alloc(backend, FV_MEMORY_PINNED, FV_CONVEYOR_CHUNKS * chunk_bytes, err)))
        return err->status;
    for (int i = 0; i < FV_CONVEYOR_CHUNKS; i++) {
        if (!(conveyor->crossed[i] = ops->event_create(backend, err)))
            return err->status;
        ops->event_record(conveyor->stream, conveyor->crossed[i]);
    }
    if (threads > 1 && !(conveyor->copiers = fv_pool_create(threads, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_conveyor_close(fv_conveyor *conveyor)
{
    if (!conveyor->stream)
        return;
    const fv_backend_ops *ops = conveyor->backend->ops;
    fovea_error ignored;
    ops->stream_wait(conveyor->stream, &ignored);
    fv_pool_destroy(conveyor->copiers);
    for (int i = 0; i < FV_CONVEYOR_CHUNKS; i++)
        ops->event_destroy(conveyor->crossed[i]);
    ops->free(conveyor->backend, FV_MEMORY_PINNED, conveyor->pinned);
    ops->stream_destroy(conveyor->stream);
}

/* Chunk `index` of the area that the parcels span; past its end, an empty one. */
static chunk chunk_at(const fv_conveyor *conveyor, const fv_parcel *parcels, int count, size_t index)
{
    const size_t end = parcels[count - 1].offset + parcels[count - 1].bytes;
    /* A transfer that would fit one chunk is still split, so that its halves overlap. */
    const size_t share = FV_ROUND_UP(FV_DIV_UP(end, FV_CONVEYOR_CHUNKS), (size_t)3 * SLICE_BYTES);
    const size_t step = FV_MIN(conveyor->chunk_bytes, share);
    const size_t offset = FV_MIN(index * step, end), turn = index % FV_CONVEYOR_CHUNKS;
    return (chunk){
        .pinned = conveyor->pinned + turn * conveyor->chunk_bytes,
        .crossed = conveyor->crossed[turn],
        .offset = offset,
        .bytes = FV_MIN(step, end - offset),
        .parcels = parcels,
        .count = count,
    };
}

static void copy_slice(void *context, int slice, int thread)
{
    (void)thread;
    const chunk *c = context;
    const size_t begin = c->offset + (size_t)slice * SLICE_BYTES;
    const size_t end = FV_MIN(begin + SLICE_BYTES, c->offset + c->bytes);
    for (const fv_parcel *p = c->parcels; p < c->parcels + c->count && p->offset < end; p++) {
        const size_t from = FV_MAX(begin, p->offset), to = FV_MIN(end, p->offset + p->bytes);
        if (from >= to)
            continue;
        uint8_t *pinned = c->pinned + (from - c->offset), *host = (uint8_t *)p->host + (from - p->offset);
        memcpy(c->upward ? pinned : host, c->upward ? host : pinned, to - from);
    }
}

static fovea_status copy_chunk(fv_conveyor *conveyor, chunk *c, fovea_error *err)
{
    const int slices = (int)FV_DIV_UP(c->bytes, SLICE_BYTES);
    fovea_status status = FOVEA_OK;
    pthread_mutex_lock(&conveyor->gate);
    if (conveyor->shut)
        status = fv_fail(err, FOVEA_INTERNAL, "the transfer was given up");
    else if (conveyor->copiers && slices > 2)
        fv_pool_run(conveyor->copiers, slices, copy_slice, c);
    else
        for (int slice = 0; slice < slices; slice++)
            copy_slice(c, slice, 0);
    pthread_mutex_unlock(&conveyor->gate);
    return status;
}

void fv_conveyor_shut(fv_conveyor *conveyor)
{
    if (!conveyor->stream)
        return;
    pthread_mutex_lock(&conveyor->gate);
    conveyor->shut = true;
    pthread_mutex_unlock(&conveyor->gate);
}

fovea_status fv_conveyor_upload(fv_conveyor *conveyor, uint8_t *area, const fv_parcel *parcels, int count,
                                fovea_error *err)
{
    const fv_backend_ops *ops = conveyor->backend->ops;
    for (size_t index = 0;; index++) {
        chunk c = chunk_at(conveyor, parcels, count, index);
        if (!c.bytes)
            return FOVEA_OK;
        FV_TRY(ops->event_wait(c.crossed, err));
        c.upward = true;
        FV_TRY(copy_chunk(conveyor, &c, err));
        ops->copy(conveyor->stream, area + c.offset, c.pinned, c.bytes);
        ops->event_record(conveyor->stream, c.crossed);
    }
}

static void fetch(fv_conveyor *conveyor, const uint8_t *area, chunk c)
{
    if (!c.bytes)
        return;
    conveyor->backend->ops->copy(conveyor->stream, c.pinned, area + c.offset, c.bytes);
    conveyor->backend->ops->event_record(conveyor->stream, c.crossed);
}

fovea_status fv_conveyor_download(fv_conveyor *conveyor, const uint8_t *area, const fv_parcel *parcels,
                                  int count, fovea_error *err)
{
    for (size_t index = 0; index < FV_CONVEYOR_CHUNKS; index++)
        fetch(conveyor, area, chunk_at(conveyor, parcels, count, index));
    for (size_t index = 0;; index++) {
        chunk c = chunk_at(conveyor, parcels, count, index);
        if (!c.bytes)
            return FOVEA_OK;
        FV_TRY(conveyor->backend->ops->event_wait(c.crossed, err));
        FV_TRY(copy_chunk(conveyor, &c, err));
        fetch(conveyor, area, chunk_at(conveyor, parcels, count, index + FV_CONVEYOR_CHUNKS));
    }
}
