/* The mock GPU's video decoder. It is libavcodec without the container's parameters, so it sees only what a
 * card would. Like NVDEC it keeps few frames, and a frame that is unmapped is soon overwritten. */
#ifndef FV_TESTS_SUPPORT_MOCK_VIDEO_H
#define FV_TESTS_SUPPORT_MOCK_VIDEO_H

#include <stdatomic.h>

#include "kernels/backend.h"

typedef struct mock_video_controls {
    bool lacks_driver;
    atomic_int packets_left; /* counts down, and the packet that takes it to zero is found damaged */
    void (*_Atomic before_map)(void);

    /* Counted by the mock. */
    atomic_int decoders, streams, packets, frames;
} mock_video_controls;

extern mock_video_controls mock_video;
extern const fv_video_ops mock_video_ops;

#endif
