/* What every back end that runs on the host shares: memory, streams, events, spans and addressing. */
#ifndef FV_KERNELS_HOST_HOST_H
#define FV_KERNELS_HOST_HOST_H

#include <stdatomic.h>

#include "kernels/backend.h"

/* The first member of a host back end's state. */
typedef struct fv_host {
    fv_backend base;
    atomic_size_t weight_bytes, scratch_bytes;
    atomic_bool out_of_memory; /* the only way that queued work can fail */
} fv_host;

/* Work runs at once, so a host stream has no state: its handle points to its back end. */
static inline fv_host *fv_host_of(fv_stream *s)
{
    return (fv_host *)s;
}

/* A host back end's fv_segments. */
typedef struct fv_host_segments {
    int heads, max_rows, max_spans, count;
    fv_span spans[];
} fv_host_segments;

void fv_host_init(fv_host *host, const fv_backend_ops *ops, const char *name, const char *kernels);

void *fv_host_alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err);
void fv_host_free(fv_backend *b, fv_memory_kind kind, void *memory);
void fv_host_copy(fv_stream *s, void *to, const void *from, size_t bytes);
void fv_host_memory_used(const fv_backend *b, size_t *weights, size_t *scratch);
fv_stream *fv_host_stream_create(fv_backend *b, fovea_error *err);
void fv_host_stream_destroy(fv_stream *s);
fovea_status fv_host_stream_wait(fv_stream *s, fovea_error *err);
fv_event *fv_host_event_create(fv_backend *b, fovea_error *err);
void fv_host_event_destroy(fv_event *e);
void fv_host_event_record(fv_stream *s, fv_event *e);
void fv_host_stream_follow(fv_stream *s, fv_event *e);
fovea_status fv_host_event_wait(fv_event *e, fovea_error *err);
double fv_host_event_elapsed_ms(fv_event *from, fv_event *to);
fv_segments *fv_host_segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err);
void fv_host_segments_set(fv_stream *s, fv_segments *handle, const fv_span *spans, int count);
void fv_host_segments_destroy(fv_backend *b, fv_segments *segments);

/* The entries of fv_backend_ops that are the same in every host back end. */
#define FV_HOST_OPS                                                                                         \
    .alloc = fv_host_alloc, .free = fv_host_free, .copy = fv_host_copy, .memory_used = fv_host_memory_used, \
    .stream_create = fv_host_stream_create, .stream_destroy = fv_host_stream_destroy,                       \
    .stream_wait = fv_host_stream_wait, .event_create = fv_host_event_create,                               \
    .event_destroy = fv_host_event_destroy, .event_record = fv_host_event_record,                           \
    .stream_follow = fv_host_stream_follow, .event_wait = fv_host_event_wait,                               \
    .event_elapsed_ms = fv_host_event_elapsed_ms, .segments_create = fv_host_segments_create,               \
    .segments_destroy = fv_host_segments_destroy, .segments_set = fv_host_segments_set

static inline float *fv_row(const fv_matrix *m, int row)
{
    return (float *)m->data + (size_t)row * m->stride;
}

static inline float *fv_head_row(const fv_heads *heads, int row, int head)
{
    return (float *)heads->data + (size_t)row * heads->row_stride + (size_t)head * heads->head_stride;
}

static inline int fv_live_windows(const fv_window_args *args)
{
    return args->live ? FV_MIN(*args->live, args->count) : args->count;
}

static inline fv_slot fv_window_slot(const fv_window_args *args, int window, int index)
{
    const int at = window * args->size + index;
    return args->slots ? args->slots[at] : fv_make_slot(at, 0);
}

/* The key or the value in a slot that is not empty. */
static inline const float *fv_slot_vector(const fv_window_args *args, fv_slot slot, int head, bool value)
{
    if (fv_slot_row(slot) == FV_PADDING_ROW)
        return (const float *)args->padding + (size_t)(value * args->heads + head) * args->head_dim;
    return fv_head_row(value ? &args->v : &args->k, fv_slot_row(slot), head);
}

/* A head's bias, or null if there is none. */
static inline const float *fv_window_bias(const fv_window_args *args, int head)
{
    return args->bias ? args->bias + (size_t)(head % args->bias_heads) * args->size * args->size : NULL;
}

static inline int fv_grid_rows(const fv_grid *grid, const fv_patch_order *order)
{
    return order->prefix + grid->width * grid->height;
}

#endif
