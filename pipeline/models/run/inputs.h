/* Turns a batch of segments into what the forward pass starts from: patches, positions and windows. */
#ifndef FV_PIPELINE_MODELS_RUN_INPUTS_H
#define FV_PIPELINE_MODELS_RUN_INPUTS_H

#include "pipeline/models/run/forward.h"
#include "pipeline/models/run/segment.h"

/* Places the segments end to end, the usual ones first, and adds their taps and window slots to an upload, in
 * which each takes fv_segment_staging_size bytes. */
size_t fv_segment_staging_size(const fv_model *m, const fv_geometry *geometry);
void fv_segments_stage(const fv_model *m, fv_segment *segments, int count, fv_staging *staging);

/* The spans and kernel jobs of the current batch, in host memory. */
typedef struct fv_inputs fv_inputs;

/* Returns null if memory runs out. */
fv_inputs *fv_inputs_create(int max_segments);
void fv_inputs_destroy(fv_inputs *inputs);

/* Makes these staged segments the current batch, and sets the pass's counts of rows. */
void fv_inputs_set(fv_inputs *inputs, const fv_segment *segments, int count, fv_pass *p);
/* A span for each segment of the current batch, by its `place`. */
const fv_span *fv_inputs_spans(const fv_inputs *inputs);
int fv_inputs_usual_count(const fv_inputs *inputs);

/* Queues the writing of patches and positions. A pass overwrites both, so each pass needs this first. */
void fv_inputs_write(const fv_inputs *inputs, const fv_pass *p);

/* Queues copies of the segments' window slots to the fixed address that graphs read, and returns the number
 * of windows. It does nothing, and returns 0, unless the model's windows change with the batch. */
int fv_write_windows(const fv_pass *p, const fv_segment *segments, int count);

#endif
