/* Events, as kernels/backend.h describes them. */
#ifndef FV_KERNELS_CUDA_RUNTIME_EVENT_H
#define FV_KERNELS_CUDA_RUNTIME_EVENT_H

#include "kernels/backend.h"

fv_event *fv_cuda_event_create(fv_backend *b, fovea_error *err);
void fv_cuda_event_destroy(fv_event *e);
void fv_cuda_event_record(fv_stream *s, fv_event *e);
void fv_cuda_stream_follow(fv_stream *s, fv_event *e);
fovea_status fv_cuda_event_wait(fv_event *e, fovea_error *err);
bool fv_cuda_event_is_pending(fv_event *e);
double fv_cuda_event_elapsed_ms(fv_event *from, fv_event *to);

#endif
