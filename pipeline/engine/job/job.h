/* A job is entries, one for each item, and an entry is tasks. A task is one segment, a picture or a temporal
 * patch, on its way from a payload to its rows of a result. */
#ifndef FV_PIPELINE_ENGINE_JOB_JOB_H
#define FV_PIPELINE_ENGINE_JOB_JOB_H

#include <fovea/fovea.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "pipeline/engine/job/budget.h"
#include "pipeline/media/picture.h"
#include "pipeline/media/sampling.h"
#include "pipeline/models/model.h"

typedef struct fv_job fv_job;
typedef struct fv_entry fv_entry;
typedef struct fv_lane fv_lane;
typedef struct fv_queue fv_queue;
typedef struct fv_run fv_run;

enum { FV_NO_TURN = -1 };

/* What a request wants made of the tower's output. */
typedef struct fv_output_form {
    bool pooled, normalize;
    fv_encoding encoding;
    fv_dtype dtype;
} fv_output_form;

typedef enum fv_source { FV_SOURCE_FILE, FV_SOURCE_RAW, FV_SOURCE_VIDEO } fv_source;

typedef struct fv_frame {
    fovea_payload payload;
    fv_picture_info picture; /* of raw pixels and video, only the sizes */

    /* Set by decoding. The buffer holds the resized picture, or else all that `resize` points to, for the
     * device to do the job. Raw pixels begin with a `resize.source` that points into the payload. */
    fv_buffer *buffer;
    size_t input_bytes; /* of the buffer, in use */
    bool resized;
    fv_resize_job resize;
} fv_frame;

typedef struct fv_task {
    /* Known from headers. */
    fv_job *job;
    fv_entry *entry;
    bool moving; /* part of a video or of a list of frames */
    fv_source source;
    fv_run *run; /* FV_SOURCE_VIDEO */
    fv_frame frames[FV_MAX_TEMPORAL];
    int frame_count; /* the last frame fills the rest of a temporal patch */
    fv_geometry geometry;
    fv_output_form form;
    size_t out_bytes;

    void *out;
    fv_lane *lane;
    size_t serial; /* within its job */
    int64_t turn;  /* see lanes.h; FV_NO_TURN until a worker takes it */
    bool encoded;  /* the completer's alone */
    double decode_started, decode_ended, encode_started;

    fv_queue *queue; /* null unless it waits in one */
    struct fv_task *previous, *next;
} fv_task;

/* Consecutive tasks of a video that one reader decodes, one at a time. Runs decode in parallel. */
struct fv_run {
    int end; /* of its frames, in the entry's choice */
    fv_video_reader *reader;
    size_t reserved; /* of the budget, for the reader */
    bool busy;
    LIST_ENTRY(fv_run) parked; /* while it has a reservation and is not busy */
};

struct fv_entry {
    fovea_result *result;
    void *owned; /* the result's memory, if the job allocated it */
    fv_task *tasks;
    int task_count;

    /* Videos and lists of frames. */
    fv_frame_choice choice;
    double *timestamps;
    float *means; /* a row for each task, if the result is their mean */
    int finished; /* leading tasks that are encoded; the completer's alone */
    fv_video *video;
    fv_run *runs;
    int run_count;
};

/* A fovea_job with what its owner does not see. Once it is submitted, the engine's lock guards it. */
struct fv_job {
    fovea_job shown;
    fovea_engine *engine;
    fv_entry *entries; /* by result */
    fv_output_form form;

    int priority;
    uint64_t client;
    char *stream;
    uint64_t serial;  /* of its submission */
    uint64_t arrival; /* its serial, or that of the job whose place it took */
    int64_t place;    /* the turn of its first task, perhaps inherited; or FV_NO_TURN */
    double planned_at, submitted_at, deadline; /* on fv_now_ms's clock; the deadline may be infinite */

    size_t task_count, unstarted, unsettled; /* tasks: all, that no batch has taken, that have not ended */
    size_t decoding;                         /* tasks in workers' hands */
    bool encoding;                           /* a batch has taken a task */
    atomic_bool active;                      /* from submission until just before `done` */
    atomic_bool stranded; /* a thread that hangs in the device points to it: see watchdog.c */

    fovea_part_fn *part;
    fovea_done_fn *done;
    void *user;
    LIST_ENTRY(fv_job) link; /* among the unfinished, and later among the stranded */
    fv_job *next_finished;
};

#define FV_FOR_EACH_TASK(task, entry) \
    for (fv_task * (task) = (entry)->tasks; (task) && (task) < (entry)->tasks + (entry)->task_count; (task)++)

/* A frame's place among those that its item encodes. */
static inline int fv_frame_number(const fv_task *task, const fv_frame *frame)
{
    const fv_task *first = task->entry->tasks;
    return (int)(task - first) * first->frame_count + (int)(frame - task->frames);
}

static inline int fv_patch_count(const fv_geometry *geometry)
{
    return geometry->grid_width * geometry->grid_height;
}

static inline size_t fv_resized_bytes(const fv_geometry *geometry)
{
    return (size_t)geometry->x.count * (size_t)geometry->y.count * 3 * (size_t)geometry->sample_bytes;
}

/* A device's room for the picture between the two passes of a resize. */
static inline size_t fv_resize_scratch_bytes(const fv_geometry *geometry)
{
    return (size_t)geometry->x.count * (size_t)geometry->y.source * 3 * (size_t)geometry->sample_bytes;
}

static inline size_t fv_resize_taps_bytes(const fv_geometry *geometry)
{
    return fv_staging_size(fv_pixel_taps_size(&geometry->x, geometry->filter)) +
           fv_staging_size(fv_pixel_taps_size(&geometry->y, geometry->filter));
}

/* A source's buffer holds its pixels, and then its taps. */
static inline size_t fv_source_bytes(const fv_frame *frame, const fv_geometry *geometry)
{
    return fv_staging_size(frame->picture.pixel_bytes) + fv_resize_taps_bytes(geometry);
}

/* These two give their first argument as it is once the memory at `from` has been copied to `to`. */

static inline fv_taps fv_moved_taps(fv_taps taps, const uint8_t *from, const uint8_t *to)
{
    taps.first = (const int32_t *)(to + ((const uint8_t *)taps.first - from));
    taps.weights = to + ((const uint8_t *)taps.weights - from);
    return taps;
}

static inline fv_pixels fv_moved_pixels(fv_pixels pixels, const uint8_t *from, const uint8_t *to)
{
    for (size_t i = 0; i < FV_COUNT(pixels.plane); i++)
        if (pixels.plane[i])
            pixels.plane[i] = to + (pixels.plane[i] - from);
    return pixels;
}

#endif
