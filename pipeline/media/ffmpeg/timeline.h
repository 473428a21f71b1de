/* Puts a video's frames in the order in which they are shown, and gives each a time. Containers give every
 * frame's time, or some frames', or only the times of decoding, or none. */
#ifndef FV_PIPELINE_MEDIA_FFMPEG_TIMELINE_H
#define FV_PIPELINE_MEDIA_FFMPEG_TIMELINE_H

#include "pipeline/media/ffmpeg/codecs.h"

/* A frame. The caller sets the members that fv_coded_picture has too, and `packet`. */
typedef struct fv_showing {
    double time, duration;
    double rank; /* the order count; then whatever orders the frames of one sequence */
    int packet;
    int sequence; /* of frames whose ranks can be compared */
    int position; /* among the shown frames, in decoding order */
    bool key, closed, bidirectional, hidden;
    bool orphan; /* it depends on frames that the file lacks, and so is hidden too */
} fv_showing;

typedef struct fv_timeline {
    fv_showing *showings; /* in decoding order; afterwards, the shown ones come first, in their order */
    int count;
    fv_ordering ordering;
    bool streamed;    /* as in fv_container_traits */
    bool jumps;       /* a long pause is a change of clock */
    bool may_reorder; /* whether or not a B-frame was seen */
    double fps;       /* as declared, or 0; of a streamed video, it becomes the usual rate */

    /* Results. */
    int shown;
    int whole; /* how many leading frames are sure to have none missing between them, if the file is cut */
    bool unordered; /* the order is unknown, and the frames are left in decoding order */
} fv_timeline;

fovea_status fv_lay_out(fv_timeline *timeline, fovea_error *err);

#endif
