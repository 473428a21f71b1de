/* The operations that write a batch's results, each to its place among the batch's `results`. */
#ifndef FV_PIPELINE_ENGINE_DEVICE_OUTPUT_H
#define FV_PIPELINE_ENGINE_DEVICE_OUTPUT_H

#include "pipeline/engine/device/batch.h"

typedef struct fv_batch_output {
    const fv_batch *batch;
    fv_tower *tower;
    fv_stream *stream;
    const fv_segment *tower_segments; /* one for each of the batch's pictures */
    fv_output_job *jobs;              /* room for `most_jobs` */
    int most_jobs;
} fv_batch_output;

/* Queues the tower's pass over the batch, and the writing of every result. */
void fv_encode_and_write(fv_batch_output *output);

#endif
