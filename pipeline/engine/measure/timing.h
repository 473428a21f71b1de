/* Timing an idle engine. It runs the same batches that serve requests, on synthetic pictures, and leaves the
 * transfers out. */
#ifndef FV_PIPELINE_ENGINE_MEASURE_TIMING_H
#define FV_PIPELINE_ENGINE_MEASURE_TIMING_H

#include "pipeline/engine/engine.h"

/* As fovea_time_encoder. */
fovea_status fv_time_encoder(fovea_engine *engine, int width, int height, int batch, int runs, double *ms,
                             int64_t *patches, fovea_error *err);

#endif
