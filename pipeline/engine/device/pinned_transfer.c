#include "pipeline/engine/device/pinned_transfer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "pipeline/engine/device/polling.h"

enum {
    CHUNKS = 2,
    SLICE_BYTES = 512 << 10, /* one thread's share of a copy: enough to be worth waking it */
};

struct fv_pinned_transfer {
    fv_backend *backend;
    fv_stream *stream;
    fv_pool *copiers; /* null if the caller copies alone */
    uint8_t *pinned;
    size_t chunk_bytes;
    fv_event *copied[CHUNKS]; /* the device has finished with the chunk */
    pthread_mutex_t lock;     /* held while the ranges' host memory is read or written */
    bool disabled;
};

/* The part of a device's area that one pinned chunk holds. */
typedef struct chunk {
    uint8_t *pinned;
    fv_event *copied;
    size_t offset, bytes;
    const fv_copy_range *ranges;
    int count;
    bool upward;
} chunk;

fovea_status fv_pinned_transfer_open(fv_backend *backend, size_t chunk_bytes, int threads,
                                     fv_pinned_transfer **opened, fovea_error *err)
{
    const fv_backend_ops *ops = backend->ops;
    fv_pinned_transfer *transfer = *opened = malloc(sizeof *transfer);
    if (!transfer)
        return fv_fail_memory(err);
    *transfer = (fv_pinned_transfer){
        .backend = backend, .chunk_bytes = chunk_bytes, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!(transfer->stream = ops->stream_create(backend, err)) ||
        !(transfer->pinned = ops->alloc(backend, FV_MEMORY_PINNED, CHUNKS * chunk_bytes, err)))
        return err->status;
    for (int i = 0; i < CHUNKS; i++) {
        if (!(transfer->copied[i] = ops->event_create(backend, err)))
            return err->status;
        ops->event_record(transfer->stream, transfer->copied[i]);
    }
    if (threads > 1 && !(transfer->copiers = fv_pool_create(threads, err)))
        return err->status;
    return FOVEA_OK;
}

void fv_pinned_transfer_close(fv_pinned_transfer *transfer)
{
    if (!transfer)
        return;
    const fv_backend_ops *ops = transfer->backend->ops;
    fovea_error ignored;
    if (transfer->stream)
        ops->stream_wait(transfer->stream, &ignored);
    fv_pool_destroy(transfer->copiers);
    for (int i = 0; i < CHUNKS; i++)
        ops->event_destroy(transfer->copied[i]);
    ops->free(transfer->backend, FV_MEMORY_PINNED, transfer->pinned);
    ops->stream_destroy(transfer->stream);
    free(transfer);
}

size_t fv_pinned_transfer_bytes(const fv_pinned_transfer *transfer)
{
    return transfer ? CHUNKS * transfer->chunk_bytes : 0;
}

fv_stream *fv_pinned_transfer_stream(const fv_pinned_transfer *transfer)
{
    return transfer->stream;
}

void fv_pinned_transfer_disable(fv_pinned_transfer *transfer)
{
    pthread_mutex_lock(&transfer->lock);
    transfer->disabled = true;
    pthread_mutex_unlock(&transfer->lock);
}

/* Chunk `index` of the area that the ranges cover. Past the area's end, chunks are empty. */
static chunk chunk_at(const fv_pinned_transfer *transfer, const fv_copy_range *ranges, int count,
                      size_t index)
{
    const size_t end = ranges[count - 1].offset + ranges[count - 1].bytes;
    /* A transfer that would fit one chunk is still split, so that its halves overlap. */
    const size_t share = FV_ROUND_UP(FV_DIV_UP(end, CHUNKS), (size_t)3 * SLICE_BYTES);
    const size_t step = FV_MIN(transfer->chunk_bytes, share);
    const size_t offset = FV_MIN(index * step, end), slot = index % CHUNKS;
    return (chunk){
        .pinned = transfer->pinned + slot * transfer->chunk_bytes,
        .copied = transfer->copied[slot],
        .offset = offset,
        .bytes = FV_MIN(step, end - offset),
        .ranges = ranges,
        .count = count,
    };
}

static void copy_slice(void *context, int slice, int thread)
{
    (void)thread;
    const chunk *c = context;
    const size_t begin = c->offset + (size_t)slice * SLICE_BYTES;
    const size_t end = FV_MIN(begin + SLICE_BYTES, c->offset + c->bytes);
    for (const fv_copy_range *p = c->ranges; p < c->ranges + c->count && p->offset < end; p++) {
        const size_t from = FV_MAX(begin, p->offset), to = FV_MIN(end, p->offset + p->bytes);
        if (from >= to)
            continue;
        uint8_t *pinned = c->pinned + (from - c->offset), *host = (uint8_t *)p->host + (from - p->offset);
        memcpy(c->upward ? pinned : host, c->upward ? host : pinned, to - from);
    }
}

static fovea_status copy_chunk(fv_pinned_transfer *transfer, chunk *c, fovea_error *err)
{
    const int slices = (int)FV_DIV_UP(c->bytes, SLICE_BYTES);
    fovea_status status = FOVEA_OK;
    pthread_mutex_lock(&transfer->lock);
    if (transfer->disabled)
        status = fv_fail(err, FOVEA_INTERNAL, "the transfer was given up");
    else if (transfer->copiers && slices > 2)
        fv_pool_run(transfer->copiers, slices, copy_slice, c);
    else
        for (int slice = 0; slice < slices; slice++)
            copy_slice(c, slice, 0);
    pthread_mutex_unlock(&transfer->lock);
    return status;
}

fovea_status fv_pinned_transfer_upload(fv_pinned_transfer *transfer, uint8_t *area,
                                       const fv_copy_range *ranges, int count, fovea_error *err)
{
    const fv_backend_ops *ops = transfer->backend->ops;
    for (size_t index = 0;; index++) {
        chunk c = chunk_at(transfer, ranges, count, index);
        if (!c.bytes)
            return FOVEA_OK;
        FV_TRY(ops->event_wait(c.copied, err));
        c.upward = true;
        FV_TRY(copy_chunk(transfer, &c, err));
        ops->copy(transfer->stream, area + c.offset, c.pinned, c.bytes);
        ops->event_record(transfer->stream, c.copied);
    }
}

static void fetch(fv_pinned_transfer *transfer, const uint8_t *area, chunk c)
{
    if (!c.bytes)
        return;
    transfer->backend->ops->copy(transfer->stream, c.pinned, area + c.offset, c.bytes);
    transfer->backend->ops->event_record(transfer->stream, c.copied);
}

fovea_status fv_pinned_transfer_download(fv_pinned_transfer *transfer, const uint8_t *area,
                                         const fv_copy_range *ranges, int count, bool poll, fovea_error *err)
{
    const fv_backend_ops *ops = transfer->backend->ops;
    for (size_t index = 0; index < CHUNKS; index++)
        fetch(transfer, area, chunk_at(transfer, ranges, count, index));
    FV_POLL_WHILE(poll && ops->event_is_pending(transfer->copied[0]));
    for (size_t index = 0;; index++) {
        chunk c = chunk_at(transfer, ranges, count, index);
        if (!c.bytes)
            return FOVEA_OK;
        FV_TRY(ops->event_wait(c.copied, err));
        FV_TRY(copy_chunk(transfer, &c, err));
        fetch(transfer, area, chunk_at(transfer, ranges, count, index + CHUNKS));
    }
}
