/* Writes a checkpoint's folder. */
#ifndef FV_PIPELINE_CHECKPOINT_WRITER_H
#define FV_PIPELINE_CHECKPOINT_WRITER_H

#include <jansson.h>

#include "pipeline/checkpoint/safetensors.h"

/* Fails unless `folder` is absent or empty. Lets a caller refuse before its long work. */
fovea_status fv_checkpoint_check_room(const char *folder, fovea_error *err);

/* The tensors go into model.safetensors, and each member of `documents` into the JSON file that its key
 * names. The folder appears whole or not at all. */
fovea_status fv_checkpoint_write(const char *folder, const fv_tensor *tensors, size_t count,
                                 json_t *documents, fovea_error *err);

#endif
