#ifndef FV_PIPELINE_MEDIA_FFMPEG_ORIENTATION_H
#define FV_PIPELINE_MEDIA_FFMPEG_ORIENTATION_H

#include <libavformat/avformat.h>

/* The stream's display matrix, to the nearest of EXIF's eight orientations. */
int fv_stream_orientation(const AVStream *stream);

#endif
