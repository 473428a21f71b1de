/* The card's video decoder, as kernels/backend.h describes it. */
#ifndef FV_KERNELS_CUDA_VIDEO_NVDEC_H
#define FV_KERNELS_CUDA_VIDEO_NVDEC_H

#include "kernels/backend.h"

extern const fv_video_ops fv_nvdec;

#endif
