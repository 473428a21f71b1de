/* Which frames of a video are encoded, and their timestamps, as transformers' Qwen processors have it. */
#ifndef FV_PIPELINE_MEDIA_SAMPLING_H
#define FV_PIPELINE_MEDIA_SAMPLING_H

#include "pipeline/media/video_info.h"

/* A zero field asks for its default, which ends its comment. */
typedef struct fv_sampling {
    double fps;                 /* frames to take per second: 2 */
    int num_frames;             /* or exactly this many, up to max_frames; frames repeat if there are fewer */
    int min_frames, max_frames; /* bounds on the count that `fps` gives: 4 and 768 */
    double start, end;          /* seconds: only frames whose time is in [start, end). Default: all */
    /* Unless zero, Qwen2-VL's rule: the count is a multiple of this, and frame i begins the i-th of that many
     * equal stretches. */
    int stride_multiple;
} fv_sampling;

typedef struct fv_frame_choice {
    int count;       /* at least 1, and not padded to whole temporal patches */
    int *indexes;    /* ascending, perhaps with repeats: what fv_video_reader_open takes */
    double *times;   /* of those frames, in seconds from the start of the video, whatever `start` is */
    double fps;      /* the sampled rate: `count` divided by the time that it covers */
    int first, last; /* the frames of the stretch that they were chosen from */
    bool salvaged;   /* that stretch is cut short */
} fv_frame_choice;

/* At a constant rate, indexes are evenly spaced from the first frame to the last. At a variable rate, times
 * are evenly spaced instead, and each takes the frame that is showing then. Contradictory settings and an
 * empty window are FOVEA_BAD_REQUEST. On success the caller frees `choice`. */
fovea_status fv_sample_frames(const fv_video_info *video, const fv_sampling *sampling,
                              fv_frame_choice *choice, fovea_error *err);
/* Sets the count, and zeroes the rest. */
fovea_status fv_frame_choice_allocate(fv_frame_choice *choice, int count, fovea_error *err);
/* Accepts a zeroed choice. */
void fv_frame_choice_free(fv_frame_choice *choice);

/* Writes FV_DIV_UP(count, temporal) timestamps: the mean time of each temporal patch's first and last frame.
 * The last frame fills a short patch. */
void fv_patch_timestamps(const double *times, int count, int temporal, double *timestamps);

#endif
