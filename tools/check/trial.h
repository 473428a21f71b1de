/* A trial is one case of one check. It makes seeded inputs, computes what they should give, and runs them on
 * each target. Trials run in parallel, but only one at a time uses the device:
 *
 *     while (next_target(t)) {
 *         ...upload, call, download...
 *         if (finish(t))
 *             ...compare...
 *     }
 *
 * Host memory lasts as long as the trial. Device memory, layers and segments last until `finish`. */
#ifndef FV_TOOLS_CHECK_TRIAL_H
#define FV_TOOLS_CHECK_TRIAL_H

#include <stdatomic.h>

#include "kernels/backend.h"

/* An open back end, and its score in the current check. */
typedef struct target {
    const char *name;
    fv_backend *backend;
    fv_stream *stream;
    struct target *twin; /* on a CPU: the same kernels with another number of threads */
    uint8_t *arena;      /* optional device memory that saves calls of `alloc` */
    atomic_bool broken;  /* the device has reported an error, which it will never forget */
    int trials, failures;
    double worst; /* error, as a share of its bound */
} target;

extern target reference; /* the plain C back end, which gives the expected results */

enum { ARENA_BYTES = 256 << 20, MAX_TARGETS = 8 };

typedef enum effort { EFFORT_QUICK, EFFORT_CPU, EFFORT_GPU } effort;

typedef struct trial {
    int index;
    effort effort;
    bool timed;
    fv_dtype precision, activations;
    target *targets;
    int target_count;
    uint64_t random;
    char name[256];

    /* The current target. */
    target *target;
    const fv_backend_ops *ops;
    fv_backend *backend;
    fv_stream *stream;

    int targets_tried; /* the current one included */
    bool failed, on_device;
    size_t arena_used;
    struct possession *host_memory, *device_things;
} trial;

_Noreturn void die(const char *format, ...) FV_PRINTF(1, 2);

void name_trial(trial *t, const char *format, ...) FV_PRINTF(2, 3);
bool next_target(trial *t);
void use_twin(trial *t); /* until the next target; call it only just after `finish` */
bool finish(trial *t);   /* waits for the device and lets go of it; false if anything has failed */
void end_trial(trial *t);
void fail(trial *t, const char *format, ...) FV_PRINTF(2, 3);
void note_error(trial *t, double share_of_bound);

void *host_alloc(trial *t, size_t bytes); /* not cleared */
void claim_device(trial *t);              /* the functions below call this themselves */
void *device_alloc(trial *t, size_t bytes);
fv_segments *make_segments(trial *t, int heads, int max_rows, int max_spans);
/* Takes over a layer and reserves it. False, after `fail`, if that or its packing went wrong. */
bool adopt_layer(trial *t, fv_linear *layer, int max_rows, const fovea_error *packing);

#endif
