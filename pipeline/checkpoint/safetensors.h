/* One safetensors file, mapped into memory. Opening checks that its tensors cover its data exactly. A
 * tensor's type and shape are checked only when it is asked for. */
#ifndef FV_PIPELINE_CHECKPOINT_SAFETENSORS_H
#define FV_PIPELINE_CHECKPOINT_SAFETENSORS_H

#include <jansson.h>

#include "base/dtype.h"
#include "base/error.h"

enum { FV_MAX_RANK = 5 };

/* Unused dimensions are zero. */
typedef struct fv_shape {
    int dims[FV_MAX_RANK];
} fv_shape;

#define FV_SHAPE(...) ((fv_shape){{__VA_ARGS__}})

/* It points into the mapping, perhaps unaligned. A zeroed one stands for a tensor that a model does not have.
 */
typedef struct fv_tensor {
    const char *name, *type; /* as in the header: "BF16" */
    fv_shape shape;
    const void *data;
    fv_dtype dtype; /* FV_F32 for a tensor of a one-byte type */
    size_t count, bytes;
} fv_tensor;

/* The types of quantized tensors, whose elements are single bytes. */
#define FV_E4M3_TYPE "F8_E4M3"
#define FV_BYTE_TYPE "U8"
#define FV_INT8_TYPE "I8"

typedef struct fv_safetensors fv_safetensors;

fovea_status fv_safetensors_open(const char *folder, const char *file, fv_safetensors **out,
                                 fovea_error *err);
void fv_safetensors_close(fv_safetensors *st);
/* Whether the file would open. The message leaves it to the caller to name the file. */
fovea_status fv_safetensors_check(const char *path, fovea_error *err);

const char *fv_safetensors_file(const fv_safetensors *st);
/* An object whose keys are the tensors' names. The file keeps it. */
json_t *fv_safetensors_header(const fv_safetensors *st);

/* Fails unless the tensor exists, and has this shape and a floating-point type. */
fovea_status fv_safetensors_get(const fv_safetensors *st, const char *name, fv_shape shape, fv_tensor *tensor,
                                fovea_error *err);
/* The same for a tensor of the one-byte type `type`. A null `type` asks for floats. */
fovea_status fv_safetensors_get_typed(const fv_safetensors *st, const char *name, const char *type,
                                      fv_shape shape, fv_tensor *tensor, fovea_error *err);
/* The `type` and `shape` that the header claims, unchecked. What it lacks is "" or zero. */
fv_tensor fv_safetensors_peek(const fv_safetensors *st, const char *name);

/* Takes the pages that were read out of the process's resident memory. Tensors stay valid. */
void fv_safetensors_evict(const fv_safetensors *st);

#endif
