/* The attention kernels. Each function queues one on a stream, and faults the back end if that fails. */
#ifndef FV_KERNELS_CUDA_ATTENTION_LAUNCHERS_H
#define FV_KERNELS_CUDA_ATTENTION_LAUNCHERS_H

#include "kernels/cuda/attention/work_list.h"

FV_BEGIN_C

/* Attention within spans. select.c chooses among these. */
void fv_cuda_attention_f32(fv_stream *s, const fv_work_list *list, const fv_attention_args *args);
void fv_cuda_attention_sm80(fv_stream *s, const fv_work_list *list, const fv_attention_args *args);
void fv_cuda_attention_sm90(fv_stream *s, const fv_work_list *list, const fv_attention_args *args);

/* Operations of kernels/backend.h. */
void fv_cuda_window_attention(fv_stream *s, const fv_window_args *args);
void fv_cuda_attention_pool(fv_stream *s, const fv_attention_pool_args *args, const fv_span *spans,
                            int count);

FV_END_C
#endif
