/* What quantization costs each layer: the error of the tokens when that layer alone is quantized.
 *
 * That takes a pass for each layer, but nothing cheaper finds the layers that matter. On some photos, DINOv2
 * turns an error of 1% in its first MLP into 29% at the end, while larger errors elsewhere fade. */
#ifndef FV_PIPELINE_MODELS_RUN_LOSSES_H
#define FV_PIPELINE_MODELS_RUN_LOSSES_H

#include "pipeline/models/run/inputs.h"

typedef struct fv_losses fv_losses;

/* Packs an unquantized twin of each quantized layer. Sets *losses even if it fails, for the caller to
 * destroy. */
fovea_status fv_losses_create(const fv_model *m, fv_backend *backend, fv_pass_capacity capacity,
                              fv_losses **losses, fovea_error *err);
void fv_losses_destroy(fv_losses *losses);

/* Runs the batch unquantized, and then once with each of `quantized`'s layers in turn. It waits for the
 * stream, and overwrites the workspace. */
void fv_losses_measure(fv_losses *losses, const fv_inputs *inputs, const fv_pass *quantized);

/* The relative error that the model's layer number `layer` has caused, over the batches so far. */
double fv_losses_error(const fv_losses *losses, int layer);

#endif
