/* Video files, and GIF and WebP animations, held in memory. Nothing but those bytes is ever opened.
 *
 *     fv_video_open            demux once: size, true frame count, times
 *     fv_video_sample          choose indexes
 *     fv_video_reader_open     one reader for all of them, or one for each run of them
 *     fv_video_read            once per index, in order
 *
 * Frames are numbered from 0 in the order in which they are shown. */
#ifndef FV_PIPELINE_MEDIA_VIDEO_H
#define FV_PIPELINE_MEDIA_VIDEO_H

#include "pipeline/media/sampling.h"
#include "pipeline/media/video_feed.h"

/* Read-only once open, so any number of threads and readers may share one. */
typedef struct fv_video fv_video;

/* Whether the first bytes are those of a video, of a supported format or not. GIF and WebP are not counted:
 * they are pictures unless the caller asks for video. */
bool fv_is_video(const uint8_t *file, size_t bytes);

/* Decodes one frame at most, but passes over the whole file, and the first call loads FFmpeg: keep it off a
 * thread that must stay responsive. `file` must outlive the video. `limits` may be null. */
fovea_status fv_video_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, fv_video **video,
                           fovea_error *err);
/* Close its readers first. Accepts null. */
void fv_video_close(fv_video *video);
/* Valid until fv_video_close. */
const fv_video_info *fv_video_describe(const fv_video *video);

/* fv_sample_frames, and then the checks that the stretch keeps the limits and lies before any cut. */
fovea_status fv_video_sample(const fv_video *video, const fv_sampling *sampling, fv_frame_choice *choice,
                             fovea_error *err);

/* Whether the video may be one for a device to decode. Only its feed can tell for sure. */
bool fv_video_describe_coding(const fv_video *video, fv_coded_video *coded);
/* For such a video. `indexes` are as a reader's, but must outlive the feed. Null if it declines at once. */
fv_video_feed *fv_video_feed_open(const fv_video *video, const int *indexes, int count);

/* Any thread may use a reader, but only one at a time. It starts no thread of its own, and works only inside
 * fv_video_read. */
typedef struct fv_video_reader fv_video_reader;

/* `indexes` are copied. They ascend, may repeat, and lie below frame_count. Opening is cheap: most of
 * reader_bytes is taken by the first read. */
fovea_status fv_video_reader_open(const fv_video *video, const int *indexes, int count,
                                  fv_video_reader **reader, fovea_error *err);
/* Accepts null. */
void fv_video_reader_close(fv_video_reader *reader);

/* Decodes the next of the reader's frames into `buffer`, of frame_bytes, and describes it in `pixels`:
 * FV_I420, FV_RGB or FV_RGBA, which may differ between frames, with rotation and mirroring left in
 * `orientation`. The pixels lie in `buffer` alone, from its start and without padding, so they outlive the
 * reader. Unless it is salvaged, a frame's bytes do not depend on which others are read. After a failure,
 * only close the reader. */
fovea_status fv_video_read(fv_video_reader *reader, uint8_t *buffer, fv_pixels *pixels, fovea_error *err);
/* Whether damage has been concealed in a frame that was read, or a frame has stood in for a lost one. */
bool fv_video_reader_salvaged(const fv_video_reader *reader);

#endif
