/* The kernels that turn pixels into the tower's input: operations of kernels/backend.h. */
#ifndef FV_KERNELS_CUDA_PIXELS_LAUNCHERS_H
#define FV_KERNELS_CUDA_PIXELS_LAUNCHERS_H

#include "kernels/backend.h"

FV_BEGIN_C

void fv_cuda_jpeg(fv_stream *s, const fv_jpeg_job *jobs, int count);
void fv_cuda_resize(fv_stream *s, const fv_resize_job *jobs, int count);
/* What fv_cuda_resize does with jobs that set `floats`. */
void fv_cuda_resize_floats(fv_stream *s, const fv_resize_job *jobs, int count);
void fv_cuda_patchify(fv_stream *s, const fv_patchify_args *args, const fv_patchify_job *jobs, int count);
void fv_cuda_positions(fv_stream *s, const fv_position_args *args, const fv_position_job *jobs, int count);

FV_END_C
#endif
