/* Reads the quantized weights of a checkpoint, as spec/stored.h names them. */
#ifndef FV_PIPELINE_MODELS_FAMILIES_QUANTIZED_H
#define FV_PIPELINE_MODELS_FAMILIES_QUANTIZED_H

#include "pipeline/models/families/importer.h"

/* Tells the format from the type of NAME.weight, and refuses other tools' quantizations. */
fv_weight_format fv_stored_format(fv_importer *im, const char *name);

/* Reads a slice's weight and scales. The slice's rows, and the layer's inputs and stored format, must be set.
 */
void fv_read_quantized(fv_importer *im, const char *name, const fv_layer *layer, fv_slice *slice);

#endif
