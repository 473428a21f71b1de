/* From a decoder's frame to the payload of a raw item. */
#ifndef FV_PIPELINE_MEDIA_LIVE_PACKER_H
#define FV_PIPELINE_MEDIA_LIVE_PACKER_H

#include "pipeline/media/ffmpeg/convert.h"
#include "pipeline/media/live.h"

/* Starts zeroed. */
typedef struct fv_live_packer {
    fv_converter converter;
    fv_frame_shape shape; /* what the converter was last used for */
    uint8_t *payload, *converted;
    unsigned payload_room, converted_room;
} fv_live_packer;

/* Fills in the pixels of `packed`, which last until the next call. */
fovea_status fv_live_packer_fill(fv_live_packer *packer, const AVFrame *frame, int orientation,
                                 fv_live_frame *packed, fovea_error *err);
void fv_live_packer_release(fv_live_packer *packer);

#endif
