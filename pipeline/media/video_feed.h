/* A video's coded frames, for a device to decode in place of a reader.
 *
 * A feed passes on only what the device is sure to decode as a reader would, and declines at the first doubt.
 * It never judges a file: a reader takes over from the frame that is due, and gives the answer. */
#ifndef FV_PIPELINE_MEDIA_VIDEO_FEED_H
#define FV_PIPELINE_MEDIA_VIDEO_FEED_H

#include "kernels/ops/video.h"

/* The first member of a module's own state. Any thread may use a feed, but only one at a time. */
typedef struct fv_video_feed {
    const struct fv_feed_ops *ops;
} fv_video_feed;

typedef enum fv_feed_action {
    FV_FEED_DECODE,   /* give `coded` to the decoder */
    FV_FEED_TAKE,     /* the decoder now has the next of the feed's frames */
    FV_FEED_DECLINED, /* only close the feed */
} fv_feed_action;

typedef struct fv_feed_step {
    fv_coded_frame coded; /* a copy, valid until the next step. With FV_FEED_TAKE, only its number */
    fv_pixels pixels;     /* with FV_FEED_TAKE: the frame's size, orientation and colours */
} fv_feed_step;

/* The first two are as in video.h. Closing a feed touches neither its video nor the file. */
typedef struct fv_feed_ops {
    bool (*describe)(const void *clip, fv_coded_video *coded);
    fv_video_feed *(*open)(const void *clip, const int *indexes, int count);
    void (*close)(fv_video_feed *feed);
    fv_feed_action (*step)(fv_video_feed *feed, fv_feed_step *step);
} fv_feed_ops;

#endif
