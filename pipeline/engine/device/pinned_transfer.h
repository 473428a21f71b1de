/* Moves data between ordinary host memory and a device through two small pinned chunks: the host copies into
 * or out of one while the other crosses the bus. So pinned memory, which is slow to get and scarce on an edge
 * box, does not grow with pictures or replies. One thread at a time. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_PINNED_TRANSFER_H
#define FV_PIPELINE_ENGINE_DEVICE_PINNED_TRANSFER_H

#include <pthread.h>

#include "base/pool.h"
#include "kernels/backend.h"

enum { FV_CONVEYOR_CHUNKS = 2 };

typedef struct fv_conveyor {
    fv_backend *backend;
    fv_stream *stream;
    fv_pool *copiers; /* null if the caller copies alone */
    uint8_t *pinned;
    size_t chunk_bytes;
    fv_event *crossed[FV_CONVEYOR_CHUNKS];
    pthread_mutex_t gate; /* held while parcels are copied */
    bool shut;
} fv_conveyor;

/* Host memory, and its place in an area of the device. A list of them is in rising order, without overlap. */
typedef struct fv_parcel {
    void *host;
    size_t offset, bytes;
} fv_parcel;

/* Close the conveyor even if this fails. */
fovea_status fv_conveyor_open(fv_conveyor *conveyor, fv_backend *backend, size_t chunk_bytes, int threads,
                              fovea_error *err);
/* Accepts a zeroed conveyor. */
void fv_conveyor_close(fv_conveyor *conveyor);

/* From any thread: once this returns, no parcel is touched again, whatever the conveyor was in the middle of.
 * Accepts a zeroed conveyor. */
void fv_conveyor_shut(fv_conveyor *conveyor);

/* Returns once the parcels have been read; they arrive in the order of the conveyor's stream. */
fovea_status fv_conveyor_upload(fv_conveyor *conveyor, uint8_t *area, const fv_parcel *parcels, int count,
                                fovea_error *err);
/* Follows the work on the conveyor's stream, and returns once the parcels are filled. */
fovea_status fv_conveyor_download(fv_conveyor *conveyor, const uint8_t *area, const fv_parcel *parcels,
                                  int count, fovea_error *err);

#endif
