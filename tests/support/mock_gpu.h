/* A GPU for tests: the CPU's arithmetic behind separate memory and streams that really run asynchronously,
 * each on a thread with seeded delays. It aborts if an operation is given memory that is not the device's, if
 * a `linear` call breaks the fused-norm promise of fv_linear_args, on which only Hopper's kernels rely, or if
 * a graph is replayed after a `linear_reserve` that may have moved its scratch. */
#ifndef FV_TESTS_SUPPORT_MOCK_GPU_H
#define FV_TESTS_SUPPORT_MOCK_GPU_H

#include <stdatomic.h>

#include "kernels/backend.h"

enum { MOCK_LOGGED_BATCHES = 64 };

typedef struct mock_controls {
    /* Set before opening. */
    bool absent, integrated;
    size_t total_memory;
    const fv_video_ops *video;     /* such as that of mock_video.h */
    bool survives_broken_promises; /* they set `broken_promise` instead of aborting */
    bool marks_uniform_rows;       /* attention that is promised them gives other bits, as a GPU's may */
    bool times_by_work; /* events measure the products' arithmetic, and so give the same times in every run */

    /* These count down, and the creation or command that takes one to zero fails. A failed command fails the
     * device for good. */
    atomic_int creations_left, commands_left;
    atomic_int poisoned_rows; /* results of this many rows come out as NaN */

    /* Counted by the mock. */
    atomic_int creations, live_objects, pageable_copies, replays, polls, resizes, jpeg_blocks_skipped;
    atomic_size_t device_bytes, pinned_bytes;
    atomic_int batches, batch_sizes[MOCK_LOGGED_BATCHES]; /* as they are queued */
    atomic_int kept_promises;                             /* as they run */
    const char *_Atomic broken_promise;                   /* the first rule that was broken */
} mock_controls;

extern mock_controls mock;
extern const fv_backend_ops mock_gpu;

/* While held, batches are queued but none computes. */
void mock_hold(bool held);
/* Lets one of them through. */
void mock_step(void);

#endif
