/* The records that travel through the engine. A job is a request, an item is one of its pictures, videos
 * or texts, and a segment is one picture, temporal patch or text on its way from a payload to its rows of a
 * result. A picture with crops has a segment for each batch of them.
 *
 * Once a job is submitted, the scheduler's lock guards all three. The exceptions are the members that only
 * the completer uses, and a segment that a thread has taken out of its queue: its frames, its times and its
 * range's reader belong to that thread. */
#ifndef FV_PIPELINE_ENGINE_JOB_JOB_H
#define FV_PIPELINE_ENGINE_JOB_JOB_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "pipeline/engine/job/crop.h"
#include "pipeline/engine/job/frame.h"
#include "pipeline/engine/settings/fault.h"
#include "pipeline/engine/settings/settings.h"
#include "pipeline/media/video.h"

typedef struct fv_job fv_job;
typedef struct fv_job_item fv_job_item;

enum { FV_NO_TAG = -1 }; /* schedule/lanes.h explains tags */

/* What a request wants made of the tower's output. */
typedef struct fv_output_form {
    bool pooled, normalize;
    bool logits;       /* in place of the pooled vector, so `pooled` is set too */
    const int *layers; /* hidden states, in place of the tokens */
    int layer_count;
    fv_encoding encoding;
    fv_dtype dtype;
} fv_output_form;

typedef enum fv_source { FV_SOURCE_FILE, FV_SOURCE_RAW, FV_SOURCE_VIDEO, FV_SOURCE_TEXT } fv_source;

/* Consecutive segments of a video, which one reader or session decodes one at a time. Ranges decode in
 * parallel. */
typedef struct fv_decode_range {
    int end; /* of its frames, as an index into the item's `choice` */
    fv_video_reader *reader;
    struct fv_session *session;         /* on the device, in place of a reader */
    size_t reserved;                    /* of the budget, for the reader */
    bool busy;                          /* a worker is decoding one of its segments */
    LIST_ENTRY(fv_decode_range) parked; /* while it has a reservation and is not busy */
} fv_decode_range;

/* A segment's part of the frame pool, where frames that the device has decoded wait for their batch. */
typedef struct fv_pool_block {
    uint8_t *data;
    size_t bytes; /* 0 if it has none */
    LIST_ENTRY(fv_pool_block) link;
} fv_pool_block;

typedef struct fv_job_segment {
    /* Set by planning. */
    fv_job *job;
    fv_job_item *item;
    const fv_tower_settings *tower;
    bool is_video; /* a list of frames counts as a video */
    fv_source source;
    fv_decode_range *range; /* with FV_SOURCE_VIDEO */
    fv_frame frames[FV_MAX_TEMPORAL];
    int frame_count;      /* 0 for a text; the last frame fills the rest of a temporal patch */
    fv_geometry geometry; /* with crops, that of the first */
    fv_crop *crops;       /* its share of the item's */
    int crop_count, crop_patches;
    bool follows; /* it waits for the item's first segment to be decoded, and is never decoded itself */
    fv_output_form form;
    size_t out_bytes;         /* of each of its arrays */
    fv_jpeg_place jpeg_place; /* the host, once the device has returned the segment */

    /* Set from submission on. */
    void *out;           /* of its first array */
    size_t array_stride; /* from one of them to the next */
    size_t serial;       /* within its job */
    struct fv_lane *lane;
    fv_pool_block block;
    int64_t tag;   /* FV_NO_TAG until a worker takes it */
    bool salvaged; /* by decoding a damaged video; a picture's frame says so itself */
    bool encoded;  /* only the completer uses this */
    double decode_started, decode_ended, encode_started;
    struct fv_queue *queue; /* null unless it waits in one */
    TAILQ_ENTRY(fv_job_segment) link;
} fv_job_segment;

struct fv_job_item {
    fovea_result *result;
    void *owned; /* the result's memory, if the job allocated it */
    fv_job_segment *segments;
    int segment_count;
    fv_tokens *tokens; /* of a text */
    fv_crops crops;

    /* Videos and lists of frames. */
    fv_frame_choice choice;
    double *timestamps;
    float *means; /* a row for each segment, if the result is their mean */
    int finished; /* how many leading segments are encoded; only the completer uses this */
    fv_video *video;
    fv_decode_range *ranges;
    int range_count;
    bool for_device; /* its ranges may take sessions, until one of them is declined */
};

struct fv_job {
    fovea_job base; /* what the user sees */
    fovea_engine *engine;
    int model_index; /* of that engine, on its device */
    /* A copy of the user's. The job owns `stream`; `items`, `fingerprint` and `layers` are null. */
    fovea_request request;
    fv_output_form form; /* the job owns its `layers` */
    fv_job_item *items;  /* one for each result */

    uint64_t serial;   /* of its submission */
    uint64_t arrival;  /* its serial, or that of the job on its stream that it replaced */
    int64_t first_tag; /* of its first segment, or of the job that it replaced; or FV_NO_TAG */
    double planned_at, submitted_at, deadline; /* on fv_now_ms's clock; the deadline may be infinite */

    size_t segment_count;
    size_t unstarted;     /* segments that can still be cancelled, since no batch has taken them */
    size_t unended;       /* segments that are neither encoded nor dropped */
    size_t decoding;      /* segments that workers have taken */
    bool encoding;        /* a batch has taken a segment */
    atomic_bool active;   /* from submission until just before `done` */
    atomic_bool stranded; /* a thread that hangs in the device points to it: see schedule/watchdog.h */

    fovea_part_fn *part;
    fovea_done_fn *done;
    void *user;
    LIST_ENTRY(fv_job) link; /* among the unfinished, and later among the stranded */
    fv_job *next_finished;
};

#define FV_FOR_EACH_SEGMENT(segment, item)              \
    for (fv_job_segment * (segment) = (item)->segments; \
         (segment) && (segment) < (item)->segments + (item)->segment_count; (segment)++)

/* A job whose items are still to be planned, or null if memory ran out. */
fv_job *fv_job_create(const fovea_request *request, fv_output_form form);
/* Accepts null. A stranded job has two owners, its user and the engine, and is freed by the second call. */
void fv_job_free(fv_job *job);
/* Frees all that the item holds, and leaves it without segments. */
void fv_job_item_clear(fv_job_item *item);

/* Gives each segment its `out` and its `serial`. An item that has an error, or gets one here, loses its
 * segments. */
void fv_job_prepare_results(fv_job *job, fv_fault *fault);

void fv_free_pixels(fv_job_segment *segment, fv_budget *budget);

/* A frame's place among those that its item encodes. */
static inline int fv_frame_number(const fv_job_segment *segment, const fv_frame *frame)
{
    const fv_job_segment *first = segment->item->segments;
    return (int)(segment - first) * first->frame_count + (int)(frame - segment->frames);
}

static inline bool fv_is_salvaged(const fv_job_segment *segment)
{
    bool salvaged = segment->salvaged;
    for (int i = 0; i < segment->frame_count; i++)
        salvaged |= segment->frames[i].picture.salvaged;
    return salvaged;
}

static inline struct fv_session *fv_session_of(const fv_job_segment *segment)
{
    return segment->range ? segment->range->session : NULL;
}

static inline size_t fv_block_bytes(const fv_job_segment *segment)
{
    return (size_t)segment->frame_count * fv_staging_size(fv_resized_bytes(&segment->geometry));
}

/* How many arrays a picture gives. */
static inline int fv_arrays_each(const fv_output_form *form)
{
    return FV_MAX(form->layer_count, 1);
}

/* A segment's pictures are its crops, or else it is one. Each is a segment to the tower. */
static inline int fv_picture_count(const fv_job_segment *segment)
{
    return FV_MAX(segment->crop_count, 1);
}

static inline const fv_geometry *fv_geometry_at(const fv_job_segment *segment, int picture)
{
    return segment->crop_count ? &segment->crops[picture].geometry : &segment->geometry;
}

static inline size_t fv_scratch_bytes_at(const fv_job_segment *segment, int picture)
{
    return segment->crop_count ? segment->crops[picture].scratch_bytes
                               : fv_resize_scratch_bytes(&segment->geometry);
}

static inline int fv_array_count(const fv_job_segment *segment)
{
    return fv_picture_count(segment) * fv_arrays_each(&segment->form);
}

/* A text's tokens count as patches. */
static inline int fv_patch_count(const fv_geometry *geometry)
{
    return geometry->grid_width * geometry->grid_height;
}

static inline int fv_segment_patches(const fv_job_segment *segment)
{
    return segment->crop_count ? segment->crop_patches : fv_patch_count(&segment->geometry);
}

/* ---- The sizes of a frame's buffers, which with crops serve all of the item's segments ---- */

static inline size_t fv_frame_taps_bytes(const fv_job_segment *segment)
{
    return segment->crop_count ? segment->item->crops.taps_bytes : fv_resize_taps_bytes(&segment->geometry);
}

/* For the source's pixels and the taps. */
static inline size_t fv_source_bytes(const fv_job_segment *segment, const fv_frame *frame)
{
    return fv_staging_size(frame->picture.pixel_bytes) + fv_frame_taps_bytes(segment);
}

static inline size_t fv_frame_resized_bytes(const fv_job_segment *segment)
{
    return segment->crop_count ? segment->item->crops.resized_bytes : fv_resized_bytes(&segment->geometry);
}

/* Floats are resampled in stored order, and a crop that is sent alone is stored upright. For the same bits,
 * the host turns such a picture upright before it resizes the crops. Any other needs no copy, and gives 0. */
static inline size_t fv_upright_copy_bytes(const fv_job_segment *segment)
{
    const fv_picture_info *picture = &segment->frames->picture;
    const bool needed = segment->crop_count && segment->geometry.sample_bytes > 1 && picture->orientation > 1;
    return needed ? (size_t)picture->width * (size_t)picture->height * 3 : 0;
}

#endif
