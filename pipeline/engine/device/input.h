/* The lists of one batch's input: what to upload, decode and resize, and what the tower then reads. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_INPUT_H
#define FV_PIPELINE_ENGINE_DEVICE_INPUT_H

#include "pipeline/engine/device/batch.h"

typedef struct fv_device_copy {
    void *to;
    const void *from;
    size_t bytes;
} fv_device_copy;

typedef struct fv_batch_input {
    /* On the device, and set by the owner. Only the compute stream uses them, so all batches share them. */
    uint8_t *scratch, *resized;

    uint8_t *tables;        /* on the host: position tables, or the embeddings of texts' tokens */
    fv_copy_range *uploads; /* the tables, then each frame's buffer */
    fv_device_copy *copies; /* from the inputs of earlier batches */
    fv_jpeg_job *jpegs;
    fv_resize_job *resizes;
    fv_segment *tower_segments;
    int upload_count, copy_count, jpeg_count, resize_count;
    size_t uploaded_bytes;
} fv_batch_input;

/* Allocates the lists of a zeroed input. Free them even if this fails. */
fovea_status fv_batch_input_allocate(fv_batch_input *input, const fv_device_settings *settings,
                                     fovea_error *err);
void fv_batch_input_free(fv_batch_input *input);

/* Writes the tables and the lists for a batch, in place of the last one's. */
void fv_batch_input_lay_out(fv_batch_input *input, const fv_batch *batch, const fv_tower *tower);

#endif
