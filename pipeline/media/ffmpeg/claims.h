/* What a container's headers claim, checked where FFmpeg would trust it. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CLAIMS_H
#define FV_PIPELINE_MEDIA_FFMPEG_CLAIMS_H

#include "base/error.h"
#include "pipeline/media/container.h"

/* Refuses a cut file, which a demuxer would take for a shorter video, and an MP4 that claims so many samples
 * that indexing them would take gigabytes. FV_CONTAINER_NONE stands for GIF. */
fovea_status fv_check_claims(const uint8_t *file, size_t bytes, fv_container container, fovea_error *err);

/* Fails if the headers place something beyond the file's end. */
fovea_status fv_check_length(size_t bytes, uint64_t declared, fovea_error *err);

#endif
