/* Making linear layers, and reserving the scratch that they will need. */
#ifndef FV_KERNELS_CUDA_LINEAR_PACKER_H
#define FV_KERNELS_CUDA_LINEAR_PACKER_H

#include "kernels/cuda/runtime/context.h"

/* What packing needs, one for each back end: a stream and the weight arena. It must outlive the layers. */
typedef struct fv_packer fv_packer;

fv_packer *fv_packer_create(fv_cuda *cuda, fovea_error *err);
void fv_packer_destroy(fv_packer *packer);
size_t fv_packer_weight_bytes(const fv_packer *packer);

/* Operations of kernels/backend.h. */
fv_linear *fv_cuda_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err);
fovea_status fv_cuda_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err);
void fv_cuda_linear_destroy(fv_backend *b, fv_linear *layer);

#endif
