/* fovea as a library: pictures, video and text in, embeddings out, with no server.
 *
 * Zero-initialise every struct that you fill: zero asks for the default, and later releases add fields.
 * An engine may be used from any number of threads, and batches their work together.
 *
 * A program keeps working with later releases of the library, without being rebuilt:
 *
 * - fovea_options, fovea_request, fovea_item and fovea_stats grow at their ends. The functions that take them
 *   are inline wrappers, which pass the sizes that your compiler saw to the exported NAME_sized.
 *   Bindings from other languages call those directly. Setting a field that the library is too old to know
 *   fails the call.
 * - fovea_info, fovea_job and fovea_part grow at their ends too, and only the library allocates them.
 * - fovea_result, fovea_payload, fovea_layer_loss, fovea_timing, fovea_memory_plan and fovea_error never
 *   change their size or move a member, because they lie in arrays or inside other structs. */
#ifndef FOVEA_H
#define FOVEA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <fovea/error.h>

#ifdef __cplusplus
extern "C" {
#endif

FOVEA_API const char *fovea_version(void);

/* ---- Models ---- */

/* Called during a download; `total` is 0 while unknown. */
typedef void fovea_progress_fn(void *user, const char *file, uint64_t done, uint64_t total);

/* Finds the folder of `model`: itself if it is one, else its snapshot in the Hugging Face cache, downloaded
 * if it is missing or incomplete there. `refresh` also looks for a newer commit, and checks and repairs each
 * cached file. The caller frees *folder. `progress` may be null. */
FOVEA_API fovea_status fovea_pull(const char *model, bool refresh, fovea_progress_fn *progress, void *user,
                                  char **folder, fovea_error *err);
/* The same, and also fetches the text tower and the tokenizer into that folder, if the model has them. */
FOVEA_API fovea_status fovea_pull_text(const char *model, bool refresh, fovea_progress_fn *progress,
                                       void *user, char **folder, fovea_error *err);

/* ---- The engine ---- */

typedef struct fovea_engine fovea_engine;

typedef struct fovea_options {
    const char *model;        /* a folder, or a hub name */
    const char *device;       /* "auto", "cpu", "cuda" or "cuda:N" */
    const char *precision;    /* "fp32", "fp16", "bf16", "int8", "fp8" or "nvfp4"; bf16 on a GPU, else fp32 */
    const char *kernels;      /* default: the fastest that the device runs */
    const char *jpeg_decoder; /* "auto", "libjpeg-turbo", or "cuda", which "nvjpeg" also means */
    int threads;              /* for the CPU back end */
    int decode_threads;
    int batch_patches;           /* a batch's budget; a larger segment runs alone */
    double batch_wait_ms;        /* how long an idle device waits for a fuller batch */
    int64_t max_pixels;          /* of a resized picture; sizes the arenas */
    int64_t max_source_pixels;   /* of a picture as stored */
    uint64_t decode_bytes;       /* host memory for decoded pixels and decoders, in all */
    uint64_t staging_bytes;      /* one batch's upload; larger sources are resized on the host */
    fovea_progress_fn *progress; /* for a download */
    void *progress_user;

    /* For int8, fp8 and nvfp4. */
    const char *keep_layers;   /* left unquantized: "blocks.0.*,*.down" among blocks.N.{qkv,proj,up,down} */
    bool quantize_activations; /* nvfp4: rounds the layers' inputs too, as FP4 hardware would */
    bool measure_layers;       /* for fovea_layer_losses: a batch runs once more for each quantized layer */

    /* A video beyond one of these is refused from its index, before any frame is decoded. */
    double max_video_seconds; /* of the stretch that an item asks for: 4 hours */
    int max_video_frames;     /* in that stretch, sampled or not: 500,000 */
    int64_t max_video_pixels; /* those frames' pixels together, which bounds decoding time: 2^40 */
    int max_sampled_frames;   /* encoded for one item, a list of frames too: 768, or the checkpoint's */

    double watchdog_ms; /* a GPU that is silent for this long has failed: 30,000 */
    /* For tests, counted from the end of the warm-up: "alloc:N" fails every Nth allocation for pixels or
     * results, "device:N" fails the device at its Nth batch, and "hang:N" makes that batch never end. */
    const char *fault;

    const char *video_decoder;    /* "auto", "ffmpeg" for the host, or "nvdec" for the GPU wherever it can */
    uint64_t video_decoder_bytes; /* the most GPU memory for video decoders, which take it on first need */

    bool text_tower; /* also load the tokenizer and the text tower, if the model has them */
} fovea_options;

FOVEA_API fovea_status fovea_quantize_sized(const fovea_options *options, size_t options_size,
                                            const char *folder, fovea_error *err);

/* Writes the tower of options->model in options->precision, int8, fp8 or nvfp4, as a checkpoint that
 * fovea_open loads. Needs no device. `folder` must be absent or empty, and appears whole or not at all. */
static inline fovea_status fovea_quantize(const fovea_options *options, const char *folder, fovea_error *err)
{
    return fovea_quantize_sized(options, sizeof *options, folder, err);
}

enum { FOVEA_FINGERPRINT_SIZE = 33 }; /* hexadecimal, with its terminator */

/* Bytes. The device's video decoders take up to options.video_decoder_bytes more. So do its context and
 * libraries, by an amount that only the driver can tell. */
typedef struct fovea_memory_plan {
    uint64_t weights, activations, transfers; /* on the device */
    uint64_t pinned, decoding;                /* on the host */
} fovea_memory_plan;

typedef struct fovea_info {
    const char *model, *family;
    const char *fingerprint;   /* of a request that overrides nothing */
    const char *numerics;      /* device, precision and decoder */
    const char *device_choice; /* which device, and why */
    int dim, token_cols, deepstack, merge, patch;
    int temporal; /* frames in a temporal patch; 1 if the model sees a video's frames one by one */
    bool fixed_size, pooled_by_default;
    int64_t min_pixels, default_max_pixels;
    int64_t default_total_pixels;  /* of a clip; 0 if only its frames are bounded */
    uint64_t released_options[22]; /* where programs that were built for 0.1.0 find `options` */
    fovea_memory_plan memory;      /* of all the engines that were opened together */
    fovea_options options;         /* with every default filled in */
    uint8_t options_room[1024 - sizeof(fovea_options)]; /* zeros, into which `options` can grow */

    /* These are 0 unless a text tower is loaded. A picture and a text whose vectors have the cosine c get the
     * logit logit_scale * c + logit_bias. */
    int max_text_tokens; /* special tokens included; a longer text is cut */
    double logit_scale, logit_bias;
    const char *text_fingerprint; /* covers the text tower and the tokenizer, which `fingerprint` does not */

    int prefix_tokens;    /* the class and register tokens, which come before the patches in `tokens` */
    int max_size_patches; /* the most that a request's `size` may have; 0 if the model takes none */
    int hidden_states;    /* how many a request's `layers` can choose from */
    int label_count;      /* columns of `logits`; 0 unless the checkpoint has a classifier */
    const char *const *labels;
    const char *classifier_fingerprint; /* covers the classifier, which `fingerprint` does not; or null */
} fovea_info;

FOVEA_API fovea_status fovea_open_sized(const fovea_options *options, size_t options_size,
                                        fovea_engine **engine, fovea_error *err);

/* Returns once the engine is warm: the first request costs what any other does. */
static inline fovea_status fovea_open(const fovea_options *options, fovea_engine **engine, fovea_error *err)
{
    return fovea_open_sized(options, sizeof *options, engine, err);
}

FOVEA_API fovea_status fovea_open_together_sized(const fovea_options *options, size_t options_size,
                                                 const char *const *models, size_t count,
                                                 fovea_engine **engines, fovea_error *err);

/* Opens engines[i] for models[i], which takes the place of options->model. The engines share one device, with
 * its threads, its budgets and its queue, and each gives the bytes that it would give alone. Either all of
 * them open or none does. Close each of them, in any order; their memory is freed with the last. */
static inline fovea_status fovea_open_together(const fovea_options *options, const char *const *models,
                                               size_t count, fovea_engine **engines, fovea_error *err)
{
    return fovea_open_together_sized(options, sizeof *options, models, count, engines, err);
}

/* Waits for submitted requests to finish, but not for a device that hangs. Accepts null. */
FOVEA_API void fovea_close(fovea_engine *engine);
/* Valid until fovea_close. */
FOVEA_API const fovea_info *fovea_describe(const fovea_engine *engine);
/* Patches that were submitted and are not yet encoded. Here and below, a text's token counts as a patch. */
FOVEA_API int64_t fovea_queued_patches(fovea_engine *engine);
/* Fails once the device has, or hangs: every request fails from then on, and only a new process recovers. */
FOVEA_API fovea_status fovea_health(fovea_engine *engine, fovea_error *err);

enum { FOVEA_FILL_BUCKETS = 8 };

typedef struct fovea_stats {
    /* Now. */
    int64_t jobs, queued_patches;
    /* Now, over all the engines that were opened together. A segment is a picture, a temporal patch or a
     * text. */
    int64_t waiting_segments, decoding_segments, decoded_segments, batches_in_flight;
    uint64_t decoding_bytes; /* of decode_bytes, in use */
    /* Since the warm-up. */
    uint64_t batches, segments, patches;
    uint64_t batch_fill[FOVEA_FILL_BUCKETS]; /* [i]: batches over i, and up to i + 1, eighths of the budget */
    double decode_ms, upload_ms, compute_ms; /* time spent, summed over threads */
    /* JPEGs that were given to the device's decoder, and those of them that the host then had to decode. */
    uint64_t device_jpegs, returned_jpegs;
    /* Sampled frames that the device decoded, and videos that it began and then left to the host. */
    uint64_t device_frames, returned_videos;
    uint64_t decoded_pictures; /* picture files, by either decoder; all the crops of one count once */
    uint64_t uploaded_bytes;   /* of batches, to a GPU */
} fovea_stats;

FOVEA_API void fovea_statistics_sized(fovea_engine *engine, fovea_stats *stats, size_t stats_size);

static inline fovea_stats fovea_statistics(fovea_engine *engine)
{
    fovea_stats stats;
    fovea_statistics_sized(engine, &stats, sizeof stats);
    return stats;
}

/* ---- Requests ---- */

typedef enum fovea_output {
    FOVEA_OUTPUT_DEFAULT,
    FOVEA_OUTPUT_TOKENS,
    FOVEA_OUTPUT_POOLED,
    FOVEA_OUTPUT_LOGITS, /* of a classifier; shaped as `pooled` is, with a column for each label */
} fovea_output;

enum { FOVEA_MAX_LAYERS = 129, FOVEA_MAX_CROPS = 1024 }; /* of a request, and of an item */

typedef enum fovea_dtype {
    FOVEA_F32,
    FOVEA_F16,
    FOVEA_BF16,
    FOVEA_INT8,   /* a row is a signed byte for each value, then a float that they are multiplied by */
    FOVEA_FP8,    /* the same, with E4M3 bytes */
    FOVEA_BINARY, /* a bit for each value, set if it is positive; the first is a byte's highest */
} fovea_dtype;

/* How a model that takes one size meets a picture of another shape. */
typedef enum fovea_fit {
    FOVEA_FIT_DEFAULT, /* as the checkpoint's processor does, often by a centre crop */
    FOVEA_FIT_STRETCH, /* keeps the whole picture */
} fovea_fit;

typedef enum fovea_decode {
    FOVEA_DECODE_EXACT,
    FOVEA_DECODE_FAST, /* a large JPEG may be decoded at a half, a quarter or an eighth of its size */
} fovea_decode;

typedef enum fovea_item_type {
    FOVEA_ITEM_AUTO,   /* one file, recognised by content; GIF and WebP count as pictures */
    FOVEA_ITEM_IMAGE,  /* one file; of an animation, the first frame */
    FOVEA_ITEM_VIDEO,  /* one file, or an animation */
    FOVEA_ITEM_RAW,    /* one frame of pixels */
    FOVEA_ITEM_FRAMES, /* a payload for each frame of a video: pictures, or pixels if `format` is set */
    FOVEA_ITEM_TEXT,   /* one payload of UTF-8, without a terminator; its result is pooled */
} fovea_item_type;

typedef struct fovea_payload {
    const void *data;
    size_t bytes;
} fovea_payload;

/* Setting a field that does not apply to the item's type fails the item. */
typedef struct fovea_item {
    fovea_item_type type;
    const fovea_payload *payloads;
    size_t payload_count;

    /* Video, and AUTO if the file is one. */
    double fps;        /* frames to take per second; for FRAMES, the rate at which they were taken */
    int num_frames;    /* or exactly this many */
    double start, end; /* seconds: only frames shown in [start, end) */

    const double *timestamps; /* FRAMES: seconds, one for each payload, in place of `fps` */

    /* Raw pixels. Planes follow each other without gaps. */
    const char *format; /* "rgb", "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "i420", "yuyv" or "uyvy" */
    int64_t width, height;
    int64_t stride;     /* bytes per row of the first plane */
    const char *matrix; /* YUV: "bt601" (the default), "bt709" or "bt2020" */
    const char *range;  /* YUV: "limited" (the default) or "full" */

    /* One picture or raw frame: x, y, width and height of each crop, in pixels of the upright picture. The
     * result gains a first axis, whose entries are what those crops would give alone. */
    const int *crops;
    size_t crop_count;
} fovea_item;

typedef struct fovea_request {
    const fovea_item *items;
    size_t item_count;
    fovea_output output;
    fovea_dtype dtype;
    bool normalize;                               /* scale each row to unit length */
    int64_t min_pixels, max_pixels, total_pixels; /* bounds on each resized picture, and on a whole clip */
    const char *fingerprint; /* fail with FOVEA_MISMATCH unless the reply would carry it */
    int priority;            /* higher goes first */
    double deadline_ms;      /* allowed from planning on; later work is not started */
    fovea_fit fit;
    uint64_t client; /* any key. Within a priority, clients that have work waiting get equal shares. */
    /* Newest wins: the job takes the place of the client's older one on this stream, unless that is already
     * being encoded. The older one ends with FOVEA_CANCELLED. */
    const char *stream;
    fovea_decode decode;
    bool salvage; /* use what decodes of a damaged picture or video, instead of failing it */
    /* Unless zero, each whole picture is resized to this width and height, which must be whole patches. For
     * the models whose max_size_patches is not 0. */
    int size[2];
    /* Asks for these of transformers' hidden_states in place of the tokens, along a further, first axis. 0 is
     * the first block's input, and a negative number counts from the end. */
    const int *layers;
    size_t layer_count;
} fovea_request;

typedef struct fovea_result {
    fovea_error error; /* unless its status is FOVEA_OK, the rest means nothing */
    /* Tokens are [rows, cols] and pooled is [dim]. A model without temporal patches gives a video a further,
     * first axis: its frames. */
    int rank;
    /* If not 0, there is a fourth axis of this length, before the three of `shape`. Only `layers` brings that
     * about: with `crops`, or for a video's frames. */
    int outer_axis;
    int64_t shape[3];
    int grid_thw[3]; /* zeros for a text; with crops, the first one's */
    int text_tokens; /* of a text, with its special tokens but not its padding; otherwise 0 */
    size_t bytes;
    void *data; /* row-major, little-endian; see fovea_submit */

    /* Videos and lists of frames; otherwise zero. The job owns the arrays. */
    const double *timestamps; /* seconds, for each of the grid_thw[0] temporal patches */
    int frame_count;
    bool salvaged;             /* of pictures too, once the job is done: `salvage` was needed */
    bool truncated;            /* of a text: it had more than max_text_tokens, and was cut */
    const int *frames;         /* those used, numbered from 0 in the order shown */
    double second_per_grid_ts; /* only for a language model that needs it: Qwen2.5-VL */
} fovea_result;

typedef struct fovea_timing {
    double decode_ms, queue_ms, encode_ms, total_ms; /* the first three are those of the slowest item */
} fovea_timing;

/* A request on its way, and then its answer. Items fail alone, each in its own result. */
typedef struct fovea_job {
    fovea_error error; /* set if the request failed whole after it was submitted */
    fovea_result *results;
    size_t count;
    fovea_dtype dtype;
    char fingerprint[FOVEA_FINGERPRINT_SIZE];
    int64_t patches;
    fovea_timing timing;
    uint64_t decoded_bytes; /* of all its pixels; no more than decode_bytes of them exist at once */
} fovea_job;

FOVEA_API fovea_status fovea_embed_sized(fovea_engine *engine, const fovea_request *request,
                                         size_t request_size, size_t item_size, fovea_job **job,
                                         fovea_error *err);

/* Plans, encodes and waits. On success the caller frees *job. */
static inline fovea_status fovea_embed(fovea_engine *engine, const fovea_request *request, fovea_job **job,
                                       fovea_error *err)
{
    return fovea_embed_sized(engine, request, sizeof *request, sizeof(fovea_item), job, err);
}

FOVEA_API fovea_status fovea_plan_sized(fovea_engine *engine, const fovea_request *request,
                                        size_t request_size, size_t item_size, fovea_job **job,
                                        fovea_error *err);

/* Checks the request and reads its files' headers, which gives every result's shape and size, or its error.
 * A video's index is read whole, which takes time in proportion to its length.
 * The payloads' bytes must outlive the job's encoding; the rest of the request is copied. */
static inline fovea_status fovea_plan(fovea_engine *engine, const fovea_request *request, fovea_job **job,
                                      fovea_error *err)
{
    return fovea_plan_sized(engine, request, sizeof *request, sizeof(fovea_item), job, err);
}

typedef void fovea_done_fn(void *user, fovea_job *job);

/* A stretch of a video's result that is final: whole temporal patches, and whole steps of its first axis. */
typedef struct fovea_part {
    size_t item;
    int first_patch, patches; /* temporal patches, so indexes of `timestamps` */
    int64_t first_row, rows;  /* along shape[0] */
    size_t offset, bytes;     /* within the result's `data` */
} fovea_part;

typedef void fovea_part_fn(void *user, fovea_job *job, const fovea_part *part);

/* Call it between planning and submitting. Each video's result is then announced piece by piece, in order,
 * one call at a time and before `done`, with done's `user`. If the item succeeds, the pieces cover it.
 * Pictures, `layers` and results of rank 1 have no pieces. `part` must not block. */
FOVEA_API void fovea_watch_parts(fovea_job *job, fovea_part_fn *part);

/* Queues a planned job. To receive a result in your own memory, set its `data` first, aligned to 16 bytes;
 * otherwise the job allocates and owns it. To skip an item, set its result's `error`. `done` runs exactly
 * once, on any thread, perhaps before this returns. It must not block, and may free the job. */
FOVEA_API void fovea_submit(fovea_job *job, fovea_done_fn *done, void *user);

/* Drops the job's work that has not started; if there was any, the job ends with FOVEA_CANCELLED.
 * Harmless on a job that is done, as long as it has not been freed.
 *
 * `done` may run on the calling thread before this returns, for this job or for others. So hold no lock that
 * `done` takes, and do not let `done` free a job that you may cancel: free it once both have returned. */
FOVEA_API void fovea_cancel(fovea_job *job);

/* For a job that is done, or was never submitted. Accepts null, and may follow fovea_close. */
FOVEA_API void fovea_job_free(fovea_job *job);

/* ---- Measuring ---- */

/* Encodes `batch` synthetic pictures of width x height `runs` times on an idle device, as one batch if the
 * budget allows. ms[i] is run i's time from pixels on the device to embeddings on the device; where the host
 * resizes, as on a CPU, that time is added. */
FOVEA_API fovea_status fovea_time_encoder(fovea_engine *engine, int width, int height, int batch, int runs,
                                          double *ms, int64_t *patches, fovea_error *err);

typedef struct fovea_layer_loss {
    char name[24]; /* as keep_layers takes it */
    double error;  /* of the tokens, when no other layer is quantized */
} fovea_layer_loss;

/* With measure_layers: the quantized layers in order, over everything encoded so far. Waits for the engine to
 * fall idle, writes up to `room` of them, and returns how many there are, or -1 if memory ran out. */
FOVEA_API int fovea_layer_losses(fovea_engine *engine, fovea_layer_loss *losses, int room);

#ifdef __cplusplus
}
#endif
#endif
