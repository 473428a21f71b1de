/* The one quantizer of weights, for loading and for writing checkpoints alike. */
#ifndef FV_PIPELINE_MODELS_QUANT_QUANTIZE_H
#define FV_PIPELINE_MODELS_QUANT_QUANTIZE_H

#include "kernels/backend.h"

#define FV_FORMAT_NAMES "int8, fp8 or nvfp4" /* for messages */

static inline const char *fv_format_name(fv_weight_format format)
{
    return fv_traits_of(format)->name;
}

/* Any name but a quantized format's, or null, parses as float. */
fv_weight_format fv_parse_format(const char *name);

/* Turns rows of floats into INT8 or FP8 with a scale for each row, or into NVFP4 with the block scales of
 * least error. The caller frees *memory, into which *out points, even after a failure. `name` names the
 * tensor in the error for a weight that is not finite. */
fovea_status fv_quantize_rows(const fv_weight_rows *in, int inputs, fv_weight_format format, const char *name,
                              fv_weight_rows *out, void **memory, fovea_error *err);

#endif
