/* The mock GPU's streams, events and graphs. They keep CUDA's rule that following or waiting for an event
 * means the last record of it that was queued before the call. Each has its own lock, so that TSan sees only
 * the order that they promise. */
#ifndef FV_TESTS_SUPPORT_MOCK_STREAM_H
#define FV_TESTS_SUPPORT_MOCK_STREAM_H

#include <stdatomic.h>

#include "kernels/backend.h"

typedef void mock_command_fn(fv_stream *host_stream, const void *arguments);

/* Queues a call on a copy of `arguments`, with a copy of `array` after it. */
void mock_queue(fv_stream *s, mock_command_fn *run, const void *arguments, size_t bytes, const void *array,
                size_t array_bytes);

/* Commands run on a stream of `cpu`, after delays that `seed` decides. Each counts `commands_left` down, and
 * the one that takes it to zero fails every stream until mock_reset. */
fv_stream *mock_stream_create(fv_backend *cpu, unsigned seed, atomic_int *commands_left);
/* Events read `now_ms` from now on. */
void mock_reset(double (*now_ms)(void));

void mock_stream_destroy(fv_stream *s);
fovea_status mock_stream_wait(fv_stream *s, fovea_error *err);
fv_event *mock_event_create(void);
void mock_event_destroy(fv_event *e);
void mock_event_record(fv_stream *s, fv_event *e);
void mock_stream_follow(fv_stream *s, fv_event *e);
fovea_status mock_event_wait(fv_event *e, fovea_error *err);
bool mock_event_is_pending(fv_event *e);
double mock_event_elapsed_ms(fv_event *from, fv_event *to);
void mock_graph_begin(fv_stream *s);
fv_graph *mock_graph_end(fv_stream *s);
void mock_graph_replay(fv_stream *s, fv_graph *g);
void mock_graph_destroy(fv_graph *g);

#endif
