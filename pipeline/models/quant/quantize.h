/* The one quantizer of weights, for loading and for writing checkpoints alike. */
#ifndef FV_PIPELINE_MODELS_QUANT_QUANTIZE_H
#define FV_PIPELINE_MODELS_QUANT_QUANTIZE_H

#include "kernels/backend.h"

/* "fp8", "nvfp4" or "float". Any other name, or null, parses as float. */
const char *fv_format_name(fv_weight_format format);
fv_weight_format fv_parse_format(const char *name);

/* The bytes of one quantized row, and of that row's scales. */
size_t fv_quantized_row_bytes(fv_weight_format format, int inputs);
size_t fv_quantized_scale_bytes(fv_weight_format format, int inputs);

/* Turns rows of floats into FP8 with a scale for each row, or into NVFP4 with the block scales of least
 * error. The caller frees *memory, into which *out points, even after a failure. `name` names the tensor in
 * the error for a weight that is not finite. */
fovea_status fv_quantize_rows(const fv_weight_rows *in, int inputs, fv_weight_format format, const char *name,
                              fv_weight_rows *out, void **memory, fovea_error *err);

#endif
