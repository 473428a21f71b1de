/* Where the tensors of a safetensors file lie. */
#ifndef FV_PIPELINE_CHECKPOINT_PLACES_H
#define FV_PIPELINE_CHECKPOINT_PLACES_H

#include <jansson.h>

#include "base/error.h"

/* A file is the header's length, the JSON header, then the data. The limit is the format's own. */
enum { FV_LENGTH_BYTES = 8, FV_MAX_HEADER_BYTES = 100000000 };

typedef struct fv_tensor_place {
    const char *name;    /* the header's own key */
    uint64_t begin, end; /* within the data */
} fv_tensor_place;

/* Lists a header's tensors in the order of their data, and fails unless they cover its `bytes` exactly. In a
 * file that was cut, or that two programs wrote at once, they do not. On success the caller frees *places. */
fovea_status fv_place_tensors(json_t *header, uint64_t bytes, fv_tensor_place **places, size_t *count,
                              fovea_error *err);

#endif
