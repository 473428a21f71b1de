/* What a container's headers claim, checked where FFmpeg would trust it. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_CLAIMS_H
#define FV_PIPELINE_MEDIA_FFMPEG_CLAIMS_H

#include "base/error.h"
#include "pipeline/media/container.h"

/* Refuses an MP4 that claims so many samples that indexing them would take gigabytes. */
fovea_status fv_check_mp4(const uint8_t *file, size_t bytes, fovea_error *err);

/* A demuxer takes a cut file for a shorter video. This is more than `bytes` if the headers say that frames
 * follow. An MP4's index must be asked as well. FV_CONTAINER_NONE stands for GIF. */
uint64_t fv_declared_bytes(const uint8_t *file, size_t bytes, fv_container container);

/* An MP4's length without a fragment's header that is cut off, over which FFmpeg would refuse the file. */
size_t fv_mp4_usable_bytes(const uint8_t *file, size_t bytes);

/* Whether a program stream's packets follow each other from one position to another. Its demuxer skips
 * whatever is not a packet in silence. */
bool fv_ps_leads_to(const uint8_t *file, size_t bytes, size_t from, size_t to);

#endif
