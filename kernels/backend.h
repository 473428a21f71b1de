/* The back-end interface: all that a model or the engine knows of a device. The headers in ops/ give each
 * operation's arguments and what it must compute, and reference/ spells that out in plain C.
 *
 * Work is queued on a stream and runs in order. Queuing cannot fail: a back end remembers its first error and
 * returns it from every later wait. Any thread may call, but only one at a time for each stream. `linear` and
 * `attention` share scratch memory, so all their calls must use one stream. A host back end does the work at
 * once, on the calling thread and its own pool.
 *
 * Argument structs and arrays of jobs are host memory, and are read before the call returns. The pointers
 * within them are to device memory, unless their comments say otherwise.
 *
 * Every operation is batch-invariant. A segment's results do not depend on which other rows share the call,
 * on where it lies among them, or on what those rows hold, even NaN. */
#ifndef FV_KERNELS_BACKEND_H
#define FV_KERNELS_BACKEND_H

#include "base/error.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/formats.h"
#include "kernels/ops/jpeg.h"
#include "kernels/ops/linear.h"
#include "kernels/ops/matrix.h"
#include "kernels/ops/output.h"
#include "kernels/ops/pixels.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/video.h"

FV_BEGIN_C

enum { FV_BACKEND_VERSION = 4 };

typedef struct fv_backend fv_backend;
typedef struct fv_stream fv_stream;
typedef struct fv_event fv_event;
typedef struct fv_graph fv_graph;
typedef struct fv_video_decoder fv_video_decoder;
typedef struct fv_segments fv_segments; /* a batch's spans, in the form that attention needs */

typedef enum fv_memory_kind {
    FV_MEMORY_DEVICE,
    FV_MEMORY_PINNED, /* host memory that `copy` reaches at full speed, without blocking */
} fv_memory_kind;

typedef struct fv_backend_options {
    int device;         /* CUDA ordinal */
    fv_dtype precision; /* of the products' operands */
    int threads;        /* host back ends; 0 for every core this process may use */
    /* The set of kernels to use, or null for the fastest that the device can run. A CPU has "scalar", "avx2",
     * "avx512", "amx" or "neon". A GPU has "sm90", "sm80" or "cublas". */
    const char *kernels;
    /* For the kernel checker: a GPU plans its work as if it were the smallest card that we support. */
    bool smallest_card;
} fv_backend_options;

/* Constructors return null and fill `err` on failure. Destructors accept null. */
typedef struct fv_backend_ops {
    fv_backend *(*open)(const fv_backend_options *options, fovea_error *err);
    void (*close)(fv_backend *b); /* after everything made from it has been destroyed */

    /* The memory is zeroed, and aligned to 256 bytes. */
    void *(*alloc)(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err);
    void (*free)(fv_backend *b, fv_memory_kind kind, void *memory);
    /* Copies between any two kinds of memory. Ordinary host memory must stay valid until the stream is waited
     * for.
     */
    void (*copy)(fv_stream *s, void *to, const void *from, size_t bytes);
    /* Reports the device memory that is held for packed layers and for the back end's own scratch. */
    void (*memory_used)(const fv_backend *b, size_t *weights, size_t *scratch);

    fv_stream *(*stream_create)(fv_backend *b, fovea_error *err);
    /* Optional: from now on the stream's work goes to `native`, the caller's own cudaStream_t. */
    void (*stream_redirect)(fv_stream *s, void *native);
    void (*stream_destroy)(fv_stream *s);
    fovea_status (*stream_wait)(fv_stream *s, fovea_error *err);

    fv_event *(*event_create)(fv_backend *b, fovea_error *err);
    void (*event_destroy)(fv_event *e);
    void (*event_record)(fv_stream *s, fv_event *e);
    void (*stream_follow)(fv_stream *s, fv_event *e); /* later work on `s` starts after `e` */
    fovea_status (*event_wait)(fv_event *e, fovea_error *err);
    bool (*event_is_pending)(fv_event *e); /* whether `event_wait` would sleep; a host back end has none */
    double (*event_elapsed_ms)(fv_event *from, fv_event *to); /* both must have happened */

    /* Optional. Calls of `linear`, `norm`, `attention`, `window_attention` and `gather` between begin and end
     * are recorded, not run. A replay repeats them on the same memory, and reads the spans and tables as they
     * are at the time of the replay.
     */
    void (*graph_begin)(fv_stream *s);
    fv_graph *(*graph_end)(fv_stream *s, fovea_error *err);
    void (*graph_replay)(fv_stream *s, fv_graph *g);
    void (*graph_destroy)(fv_graph *g);

    /* Several threads may pack at once. */
    fv_linear *(*linear_pack)(fv_backend *b, const fv_linear_spec *spec, fovea_error *err);
    /* Readies a layer, and the shared scratch, for calls of up to `max_rows`, so that `linear` allocates
     * nothing. That may move the scratch, so every layer must be reserved before any graph is recorded. */
    fovea_status (*linear_reserve)(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err);
    void (*linear_destroy)(fv_backend *b, fv_linear *layer);

    fv_segments *(*segments_create)(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err);
    void (*segments_set)(fv_stream *s, fv_segments *segments, const fv_span *spans, int count);
    void (*segments_destroy)(fv_backend *b, fv_segments *segments);

    /* Optional. A CPU has none, since libjpeg-turbo is faster there. */
    void (*jpeg)(fv_stream *s, const fv_jpeg_job *jobs, int count);
    void (*resize)(fv_stream *s, const fv_resize_job *jobs, int count);
    void (*patchify)(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count);
    void (*positions)(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count);
    void (*linear)(fv_stream *s, const fv_linear *layer, const fv_linear_args *args);
    /* `in` and `out` may be the same matrix. */
    void (*norm)(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out);
    void (*attention)(fv_stream *s, const fv_segments *segments, const fv_attention_args *args);
    void (*window_attention)(fv_stream *s, const fv_window_args *args);
    void (*attention_pool)(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans, int count);
    void (*gather)(fv_stream *s, const fv_gather_args *args);
    void (*fake_nvfp4)(fv_stream *s, const fv_fake_nvfp4_args *args);
    void (*write_output)(fv_stream *s, const fv_output_job *jobs, int count);
} fv_backend_ops;

/* A device's own video decoders. Each takes one stream at a time, from one thread at a time, and gives
 * exactly the samples that the standard defines. A call returns false if it cannot vouch for that, with no
 * harm done to the device, and the decoder then takes only `begin` and `destroy`. These calls may block. */
typedef struct fv_video_ops {
    /* Fails if the driver lacks its part. Without this call, `begin` finds that out. */
    fovea_status (*check)(fovea_error *err);
    fv_video_decoder *(*create)(fv_backend *b, fovea_error *err);
    void (*destroy)(fv_video_decoder *d);

    /* Ends the last stream. The decoder allocates device memory as it needs it, up to `most_bytes`. */
    bool (*begin)(fv_video_decoder *d, const fv_coded_video *video, size_t most_bytes);
    bool (*decode)(fv_video_decoder *d, const fv_coded_frame *frame);
    /* Sets the format, planes and strides of a frame, for later work on `s`. A frame can be had from when it
     * is decoded until the stream has displayed it and moved on. Only `unmap` may follow, once that work is
     * done. */
    bool (*map)(fv_stream *s, fv_video_decoder *d, int number, fv_pixels *pixels);
    void (*unmap)(fv_video_decoder *d);
} fv_video_ops;

/* The first member of each back end's own state. */
struct fv_backend {
    const fv_backend_ops *ops;
    const fv_video_ops *video; /* null if it has no video decoder */
    char name[128];            /* "NVIDIA H100 80GB HBM3", "CPU" */
    char details[160];         /* of a GPU, for a report on it */
    const char *kernels;       /* the set in use, named as in the options */
    fv_dtype activations;      /* the type of every fv_matrix: the precision on a GPU, fp32 on a CPU */
    unsigned weight_formats;   /* bit n is set if it takes quantized fv_weight_format n */
    bool host_memory;          /* device memory is ordinary memory, so nothing needs copying */
    bool integrated;           /* a GPU that shares the host's memory pool, as on a Jetson */
    size_t total_memory;       /* bytes */
};

extern const fv_backend_ops fv_reference_backend, fv_cpu_backend; /* CUDA's is the table of module "cuda" */

/* Runs the CPU's `resize` on the calling thread alone, for sources that are too large to upload. It fails
 * only if memory runs out. */
fovea_status fv_cpu_resize(const fv_resize_job *job, fovea_error *err);

FV_END_C
#endif
