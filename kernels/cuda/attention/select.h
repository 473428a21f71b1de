#ifndef FV_KERNELS_CUDA_ATTENTION_SELECT_H
#define FV_KERNELS_CUDA_ATTENTION_SELECT_H

#include "kernels/backend.h"

/* Chooses an attention kernel and queues it. The choice depends on the device and the model, and never on the
 * batch, so an item's bits do not either. */
void fv_cuda_attention(fv_stream *s, const fv_segments *segments, const fv_attention_args *args);

#endif
