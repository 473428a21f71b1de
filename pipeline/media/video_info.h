/* The limits on a video, and what opening one tells. */
#ifndef FV_PIPELINE_MEDIA_VIDEO_INFO_H
#define FV_PIPELINE_MEDIA_VIDEO_INFO_H

#include "base/error.h"
#include "kernels/pixels.h"

/* Exceeding a limit is FOVEA_TOO_LARGE. All but the frames' size bound the stretch that is sampled, not the
 * file. A zero field asks for its default. */
typedef struct fv_video_limits {
    double seconds;
    int frames;           /* sampled or not */
    int64_t frame_pixels; /* no more than FV_MAX_FRAME_PIXELS */
    int64_t total_pixels; /* of those frames, from their keyframe on, which bounds decoding time */
    bool salvage;         /* damage is let in */
} fv_video_limits;

#define FV_SALVAGE_ADVICE "set salvage to use what decodes"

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
    bool has_gaps;      /* the rate is steady, but some frames were lost */
    /* Unless its status is FOVEA_OK, why the frames stop before the video does. Only the first `whole_frames`
     * are then sure to follow each other. */
    fovea_error cut;
    int whole_frames;
    const double *times; /* per frame: seconds after the first, ascending */
    /* Per frame: the keyframe that decoding it starts from. Readers that split a list of indexes where this
     * changes repeat none of each other's work; elsewhere each decodes from the keyframe on. */
    const int *keyframes;
    size_t frame_bytes;  /* the buffer that fv_video_read needs; 4:2:0 frames fill only its first half */
    size_t index_bytes;  /* what the fv_video holds, about 60 bytes a frame, and 4% of an MPEG-TS */
    size_t reader_bytes; /* what a reader holds at most, while the stream keeps its size and depth */
} fv_video_info;

#endif
