/* What each quantized layer costs in accuracy, for an engine that was opened with measure_layers. */
#ifndef FV_PIPELINE_ENGINE_MEASURE_LOSSES_H
#define FV_PIPELINE_ENGINE_MEASURE_LOSSES_H

#include "pipeline/engine/engine.h"

/* Batches count from here on, so that the warm-up's do not. */
void fv_start_layer_losses(fovea_engine *engine);
/* As fovea_layer_losses. */
int fv_read_layer_losses(fovea_engine *engine, fovea_layer_loss *losses, int room);

#endif
