/* The operations that host code implements, for the table in backend.c. launchers.h has the others. */
#ifndef FV_KERNELS_CUDA_OPS_H
#define FV_KERNELS_CUDA_OPS_H

#include "kernels/cuda/runtime/context.h"

void *fv_cuda_alloc(fv_backend *b, fv_memory_kind kind, size_t bytes, fovea_error *err);
void fv_cuda_free(fv_backend *b, fv_memory_kind kind, void *memory);
fovea_status fv_cuda_stream_wait(fv_stream *s, fovea_error *err);

fv_linear *fv_cuda_linear_pack(fv_backend *b, const fv_linear_spec *spec, fovea_error *err);
fovea_status fv_cuda_linear_reserve(fv_backend *b, fv_linear *layer, int max_rows, fovea_error *err);
void fv_cuda_linear_destroy(fv_backend *b, fv_linear *layer);
void fv_cuda_linear(fv_stream *s, const fv_linear *layer, const fv_linear_args *args);

fv_segments *fv_cuda_segments_create(fv_backend *b, int heads, int max_rows, int max_spans, fovea_error *err);
void fv_cuda_segments_set(fv_stream *s, fv_segments *segments, const fv_span *spans, int count);
void fv_cuda_segments_destroy(fv_backend *b, fv_segments *segments);
void fv_cuda_attention(fv_stream *s, const fv_segments *segments, const fv_attention_args *args);

fv_jpeg_decoder *fv_cuda_jpeg_create(fv_backend *b, fovea_error *err);
bool fv_cuda_jpeg_decode(fv_stream *s, fv_jpeg_decoder *d, const uint8_t *file, size_t bytes, uint8_t *rgb,
                         int width, int height);
void fv_cuda_jpeg_destroy(fv_jpeg_decoder *d);

#endif
