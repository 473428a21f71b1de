/* Moves data between ordinary host memory and a device through two small pinned chunks: the host copies into
 * or out of one while the other crosses the bus. So pinned memory, which is slow to get and scarce on an edge
 * box, does not grow with pictures or replies. One thread at a time may use a transfer. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_PINNED_TRANSFER_H
#define FV_PIPELINE_ENGINE_DEVICE_PINNED_TRANSFER_H

#include "kernels/backend.h"

typedef struct fv_pinned_transfer fv_pinned_transfer;

/* Host memory, and its place in an area of the device. A list of them is in rising order, without overlap. */
typedef struct fv_copy_range {
    void *host;
    size_t offset, bytes;
} fv_copy_range;

/* `threads` share the host's side of large copies. Close *opened even if this fails. */
fovea_status fv_pinned_transfer_open(fv_backend *backend, size_t chunk_bytes, int threads,
                                     fv_pinned_transfer **opened, fovea_error *err);
/* Accepts null. */
void fv_pinned_transfer_close(fv_pinned_transfer *transfer);

/* The pinned memory that it holds; 0 for null. */
size_t fv_pinned_transfer_bytes(const fv_pinned_transfer *transfer);
/* The stream on which it copies. */
fv_stream *fv_pinned_transfer_stream(const fv_pinned_transfer *transfer);

/* Returns once the host's memory has been read. The data arrives in the order of the transfer's stream. */
fovea_status fv_pinned_transfer_upload(fv_pinned_transfer *transfer, uint8_t *area,
                                       const fv_copy_range *ranges, int count, fovea_error *err);
/* Follows the work on the transfer's stream, and returns once the host's memory is filled. With `poll`, it
 * begins to wait as polling.h does. */
fovea_status fv_pinned_transfer_download(fv_pinned_transfer *transfer, const uint8_t *area,
                                         const fv_copy_range *ranges, int count, bool poll, fovea_error *err);

/* From any thread: once this returns, no copy touches a range's host memory, even if it has begun. */
void fv_pinned_transfer_disable(fv_pinned_transfer *transfer);

#endif
