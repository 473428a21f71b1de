/* Video files, and GIF and WebP animations, held in memory. Nothing but those bytes is ever opened.
 *
 *     fv_video_open            demux once: size, true frame count, times
 *     fv_sample_frames         choose indexes (sampling.h)
 *     fv_video_reader_open     one reader for all of them, or one for each run of them
 *     fv_video_read            once per index, in order
 *
 * Frames are numbered from 0 in the order in which they are shown. */
#ifndef FV_PIPELINE_MEDIA_VIDEO_H
#define FV_PIPELINE_MEDIA_VIDEO_H

#include "base/error.h"
#include "kernels/pixels.h"

/* Read-only once open, so any number of threads and readers may share one. */
typedef struct fv_video fv_video;

/* Passing one is FOVEA_TOO_LARGE, as soon as the demuxer gets that far. Zero asks for the default. */
typedef struct fv_video_limits {
    double seconds;
    int frames;           /* in the file, sampled or not */
    int64_t frame_pixels; /* no more than FV_MAX_FRAME_PIXELS */
    int64_t total_pixels; /* frames x frame_pixels, which bounds decoding time */
} fv_video_limits;

enum {
    FV_DEFAULT_VIDEO_SECONDS = 4 * 3600,
    FV_DEFAULT_VIDEO_FRAMES = 500000,
    FV_MAX_FRAME_PIXELS = 8192 * 4352
};
#define FV_DEFAULT_VIDEO_PIXELS (INT64_C(1) << 40) /* 4.9 hours of 1080p at 30 frames a second */

typedef struct fv_video_info {
    const char *codec;  /* "h264", "vp9", "gif" and so on */
    int width, height;  /* upright, of every frame read: if the stream changes size, frames are scaled back */
    int frame_count;    /* counted, whatever the header says; at least 1 */
    double fps;         /* the mean, if the rate varies */
    double duration;    /* seconds, to the end of the last frame */
    bool variable_rate; /* some frame is over half a period away from where a steady rate puts it */
    const double *times; /* per frame: seconds after the first, ascending */
    /* Per frame: the keyframe that decoding it starts from. Readers that split a list of indexes where this
     * changes repeat none of each other's work; elsewhere each decodes from the keyframe on. */
    const int *keyframes;
    size_t frame_bytes;  /* the buffer that fv_video_read needs; 4:2:0 frames fill only its first half */
    size_t index_bytes;  /* what the fv_video holds, about 50 bytes a frame */
    size_t reader_bytes; /* what a reader holds at most, while the stream keeps its size and depth */
} fv_video_info;

/* Whether the first bytes are those of MP4, MOV, Matroska, WebM or AVI. GIF and WebP are not counted:
 * they are pictures unless the caller asks for video. */
bool fv_is_video(const uint8_t *file, size_t bytes);

/* Decodes nothing, but passes over the whole file, and the first call loads FFmpeg: keep it off a thread
 * that must stay responsive. `file` must outlive the video. `limits` may be null. */
fovea_status fv_video_open(const uint8_t *file, size_t bytes, const fv_video_limits *limits, fv_video **video,
                           fovea_error *err);
/* After its readers. Accepts null. */
void fv_video_close(fv_video *video);
/* Valid until fv_video_close. */
const fv_video_info *fv_video_describe(const fv_video *video);

/* One thread at a time, but any thread. It starts none of its own, and works only inside fv_video_read. */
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
 * reader. A frame's bytes do not depend on which others are read. After a failure, only close the reader. */
fovea_status fv_video_read(fv_video_reader *reader, uint8_t *buffer, fv_pixels *pixels, fovea_error *err);

#endif
