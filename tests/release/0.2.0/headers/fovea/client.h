/* A client of `fovea serve`, or of several replicas of it, with any number of requests in flight.
 *
 * Each request goes to the least loaded replica. The client backs off from one that is busy, sends again what
 * a dead one left unanswered, and takes up replicas that appear or return, but only those that serve the same
 * fingerprint. All that happens inside the calls below, so call fovea_client_receive while work is pending.
 * docs/retries.md has the rules.
 *
 * A client and its replies belong to one thread at a time. For more throughput, open one per thread.
 *
 * A program that was built against this header keeps running on later libraries:
 *   - Zero-initialise the structs that you fill, since zero asks for the default.
 *     Later releases add fields at their ends, so the functions that take them are inline wrappers that pass
 *     their sizes to NAME_sized. A binding from another language calls NAME_sized itself.
 *   - fovea_reply and fovea_server_info belong to the library, and also grow at their ends. To read a field,
 *     you need a library that is at least as new as the field.
 *   - fovea_file and fovea_array come in arrays, so they never change their size or move a member. */
#ifndef FOVEA_CLIENT_H
#define FOVEA_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <fovea/error.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fovea_client fovea_client;

typedef struct fovea_client_options {
    /* [tcp://]HOST:PORT or ipc://PATH, or several between commas; default tcp://127.0.0.1:5555. Each address
     * of a HOST is a replica. */
    const char *endpoint;
    const char *const *endpoints; /* further endpoints, in the same form */
    size_t endpoint_count;

    const char *server_key;  /* the file of the servers' public key, which turns CURVE on */
    const char *client_key;  /* the file of your secret key; default: a new key, which no allow-list has */
    const char *fingerprint; /* use only replicas whose `info` has it; default: all must agree */

    double connect_timeout_ms; /* default 5,000 */
    double timeout_ms;         /* for each request, retries included; default 120,000 */
    double outage_ms;          /* of that, how long a request waits while no replica is ready; default: all */
    double silence_ms;     /* leave a replica for another if it ignores `info` this long; default 10,000 */
    double lookup_ms;      /* how often names are looked up again; default 5,000 */
    bool impatient;        /* for load tests: retry only on another replica, and never wait out `busy` */
    bool no_shared_memory; /* take replies over the socket even from a server on this host */
    char reserved[6];      /* ignored */
    /* Of a server's models, the one that fovea_client_info describes, that `fingerprint` is of, and that
     * queries get unless they name another. Default: the server's first. */
    const char *model;
} fovea_client_options;

/* What the first replica to answer said of itself. */
typedef struct fovea_server_info {
    const char *json; /* the whole `info` reply */
    const char *model, *family, *fingerprint, *numerics;
    int dim, deepstack, merge;
    int64_t max_items, max_request_bytes, max_pixels;
    int max_text_tokens; /* 0 unless the model's text tower is loaded */
    /* A picture's logit for a text is logit_scale * their cosine + logit_bias. */
    double logit_scale, logit_bias;
    /* These cover what `fingerprint` does not. Each is empty if the model lacks that part. */
    const char *text_fingerprint, *classifier_fingerprint;
} fovea_server_info;

FOVEA_API fovea_status fovea_client_open_sized(const fovea_client_options *options, size_t options_size,
                                               fovea_client **client, fovea_error *err);

/* Returns once a replica is ready. Fails with FOVEA_DEADLINE if none answers, and with FOVEA_MISMATCH if two
 * serve different fingerprints. `options` may be null, and need not outlive the call. */
static inline fovea_status fovea_client_open(const fovea_client_options *options, fovea_client **client,
                                             fovea_error *err)
{
    return fovea_client_open_sized(options, sizeof(fovea_client_options), client, err);
}

/* Abandons requests in flight. Free the client's replies first. Accepts null. */
FOVEA_API void fovea_client_close(fovea_client *client);
/* Valid until fovea_client_close. */
FOVEA_API const fovea_server_info *fovea_client_info(const fovea_client *client);

/* ---- Requests. Names and values are the wire protocol's. ---- */

typedef struct fovea_file {
    const void *data;
    size_t bytes;
} fovea_file;

typedef struct fovea_query_item {
    const char *type; /* "auto", "image", "video", "raw", "frames", or "text", whose file is UTF-8 */
    size_t count;     /* "frames": how many files it takes; the others take one */

    double fps; /* "video": frames to take per second; "frames": the rate at which they were taken */
    int64_t num_frames;
    double start, end;
    const double *timestamps; /* "frames": `count` of them, in seconds */

    const char *format; /* of raw pixels, such as "rgb" or "nv12" */
    int64_t width, height, stride;
    const char *matrix, *range;

    const int
        *crops; /* of a picture or raw frame: x, y, width and height of each; the array gains a first axis */
    size_t crop_count;
} fovea_query_item;

typedef struct fovea_query {
    const fovea_file *files;
    size_t file_count;
    const fovea_query_item *items; /* they take the files in order; if null, each file is one item */
    size_t item_count;

    const char *output; /* "tokens", "pooled" or "logits" */
    const char *dtype;  /* "f32", "f16", "bf16", "int8", "fp8" or "binary" */
    bool normalize;
    int64_t min_pixels, max_pixels, total_pixels;
    const char *fit; /* "crop" or "stretch" */
    const char *fingerprint;
    int priority;
    double deadline_ms; /* counted from fovea_client_send */
    const char *stream; /* a newer request on it cancels this one, unless that is being encoded */
    bool parts;         /* a video's rows may come early, in replies marked `more` */
    bool plan;          /* asks for the shapes alone, without encoding */
    uint64_t tag;       /* any value; it comes back in the reply */
    const char *decode; /* "exact" or "fast" */
    bool salvage;       /* use what decodes of a damaged file */
    const char *model;  /* one of the server's; default: the client's */
    int size[2];        /* unless zero, each whole picture is resized to this width and height */
    const int *layers;  /* hidden states in place of the tokens, along a further, first axis */
    size_t layer_count;
} fovea_query;

typedef struct fovea_array {
    size_t item;       /* its place in the query */
    fovea_error error; /* unless its status is FOVEA_OK, nothing below is set */
    const char *dtype;
    int rank;
    int outer_axis; /* if not 0, the length of a fourth axis, before the three of `shape`; needs `layers` */
    int64_t shape[3];
    int grid_thw[3]; /* zeros for a text */
    int text_tokens; /* of a text, as the model saw it, without padding */
    /* Row-major, little-endian, perhaps unaligned; null for a plan. It starts at `first_row` of the first
     * axis, which is 0 unless parts brought the rows before. */
    const void *data;
    size_t bytes;
    int64_t first_row;

    /* Of a video or a list of frames. */
    const double *timestamps; /* grid_thw[0] of them */
    const int *frames;        /* those that were used */
    int frame_count;
    bool salvaged;  /* of pictures too: the file is damaged, and `salvage` was needed */
    bool truncated; /* of a text: it was longer than the model takes, and its end was left out */
    double second_per_grid_ts;
} fovea_array;

typedef struct fovea_reply {
    uint64_t tag;
    bool more;         /* a part: one array, of its own shape, without grid or times. The answer follows. */
    fovea_error error; /* set if the request failed whole; then there are no items */
    bool lost;         /* no answer came: the time ran out, or the connection broke */
    double retry_after_ms; /* with FOVEA_BUSY */
    const fovea_array *items;
    size_t count;
    const char *fingerprint, *numerics;
    double decode_ms, queue_ms, encode_ms, total_ms; /* at the server */
    double elapsed_ms;                               /* since fovea_client_send */
    int attempts;                                    /* how often it was sent */
    const char *endpoint;                            /* where it was sent last; empty if nowhere */
    bool shared;                                     /* the arrays lie in shared memory */
    bool malformed;                                  /* the answer broke the protocol: FOVEA_INTERNAL */
} fovea_reply;

/* `item_size` is also the distance between the query's items. */
FOVEA_API fovea_status fovea_client_send_sized(fovea_client *client, const fovea_query *query,
                                               size_t query_size, size_t item_size, fovea_error *err);
FOVEA_API fovea_status fovea_client_embed_sized(fovea_client *client, const fovea_query *query,
                                                size_t query_size, size_t item_size, fovea_reply **reply,
                                                fovea_error *err);

/* Copies the request and queues it, without waiting. If that succeeds, fovea_client_receive gives exactly one
 * final reply for it. Fails with FOVEA_TOO_LARGE if it exceeds the server's limits. */
static inline fovea_status fovea_client_send(fovea_client *client, const fovea_query *query, fovea_error *err)
{
    return fovea_client_send_sized(client, query, sizeof(fovea_query), sizeof(fovea_query_item), err);
}

/* Waits up to `wait_ms` for the next reply, in any order; if negative, for as long as a request is pending.
 * Null if none came, or if a signal ended the wait. The caller frees it. */
FOVEA_API fovea_reply *fovea_client_receive(fovea_client *client, double wait_ms);

/* Gives up the pending requests with this tag. Each still gets its reply: FOVEA_CANCELLED, or its result if
 * that could not be stopped. */
FOVEA_API void fovea_client_cancel(fovea_client *client, uint64_t tag);

/* Requests that were sent and whose final replies have not been received. */
FOVEA_API size_t fovea_client_pending(const fovea_client *client);

/* Sends one request, without `parts`, and waits for it. Nothing else may be pending. A request that fails
 * whole is an error here, and leaves no reply. */
static inline fovea_status fovea_client_embed(fovea_client *client, const fovea_query *query,
                                              fovea_reply **reply, fovea_error *err)
{
    return fovea_client_embed_sized(client, query, sizeof(fovea_query), sizeof(fovea_query_item), reply, err);
}

/* Frees the reply with its arrays and strings. Accepts null. */
FOVEA_API void fovea_reply_free(fovea_reply *reply);

/* Bytes in a row of `columns` values; 0 for an unknown type. */
FOVEA_API size_t fovea_row_bytes(const char *dtype, int64_t columns);
/* Decodes `rows` rows of any type. Those of "binary" become 1 and -1. */
FOVEA_API void fovea_rows_to_floats(float *out, const void *data, const char *dtype, int64_t rows,
                                    int64_t columns);

#ifdef __cplusplus
}
#endif
#endif
