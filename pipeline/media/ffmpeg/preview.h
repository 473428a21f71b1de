/* Asks the host's decoder what a keyframe would become, and stops it once it has read the headers. So the
 * size and colours of a device's frames follow from the container and the stream exactly as a reader's do. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_PREVIEW_H
#define FV_PIPELINE_MEDIA_FFMPEG_PREVIEW_H

#include "pipeline/media/ffmpeg/clip.h"

typedef struct fv_previewer fv_previewer;

/* Null if the decoder does not open. */
fv_previewer *fv_previewer_open(const fv_clip *clip);
/* Accepts null. */
void fv_previewer_close(fv_previewer *previewer);

/* Whether a reader would return the packet's frame as I420, from a profile that every device decodes. If so,
 * sets all of `pixels` but the planes. */
bool fv_preview(fv_previewer *previewer, const fv_packet *packet, fv_pixels *pixels);

#endif
