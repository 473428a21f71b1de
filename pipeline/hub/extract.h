/* Cutting a tower out of a safetensors file on the hub, so that the language model's bytes stay there. */
#ifndef FV_PIPELINE_HUB_EXTRACT_H
#define FV_PIPELINE_HUB_EXTRACT_H

#include "pipeline/hub/remote.h"

/* A smaller safetensors file: a new header, then byte ranges of the original. */
typedef struct fv_extract {
    uint8_t *header;
    size_t header_bytes;
    fv_byte_range *spans;
    size_t span_count;
    uint64_t bytes; /* in all */
} fv_extract;

/* True for every tensor of a multimodal checkpoint's tower. It is false for all tensors of a checkpoint that
 * is only a vision model. */
bool fv_is_of_tower(const char *tensor);

/* Reads the file's header. Leaves *extract empty if there is nothing to cut away. The same file always gives
 * the same extract, so a download can resume. */
fovea_status fv_extract_tower(fv_remote *remote, const fv_remote_file *file, fv_extract *extract,
                              fovea_error *err);
void fv_extract_free(fv_extract *extract);

#endif
