/* Cutting a tower out of a safetensors file on the hub, so that the other bytes stay there. */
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

typedef enum fv_side { FV_VISION_SIDE = 0, FV_TEXT_SIDE } fv_side;

/* Whatever is not of a multimodal checkpoint's vision tower counts as text. So do all tensors of a checkpoint
 * that is only a vision model. */
fv_side fv_side_of(const char *tensor);

/* Reads the file's header. Leaves *extract empty if there is nothing to cut away. The same file always gives
 * the same extract, so a download can resume. */
fovea_status fv_extract_tower(fv_remote *remote, const fv_remote_file *file, fv_side side,
                              fv_extract *extract, fovea_error *err);
void fv_extract_free(fv_extract *extract);

#endif
