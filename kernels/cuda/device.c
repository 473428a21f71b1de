#include "kernels/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/linear/gemm_sm90.h"
#include "kernels/cuda/linear/packer.h"
#include "kernels/cuda/linear/scratch.h"

static fovea_status find_device(int ordinal, struct cudaDeviceProp *device, fovea_error *err)
{
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found != cudaSuccess)
        return fv_fail(err, FOVEA_UNSUPPORTED, "no usable GPU: %s",
                       found == cudaErrorInsufficientDriver
                           ? "the NVIDIA driver is missing, or older than this build's CUDA"
                           : cudaGetErrorString(found));
    if (ordinal < 0 || ordinal >= count)
        return fv_fail(err, FOVEA_UNSUPPORTED, "there is no GPU %d: this machine shows %d, numbered from 0",
                       ordinal, count);
    return fv_cuda_status(cudaGetDeviceProperties(device, ordinal), "querying the GPU", err);
}

static fovea_status choose_kernels(fv_cuda *cuda, const struct cudaDeviceProp *device,
                                   const fv_backend_options *options, fovea_error *err)
{
    if (device->major < 8)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s has compute capability %d.%d; fovea needs 8.0 or later",
                       device->name, device->major, device->minor);
    const bool has_wgmma = device->major == 9 && options->precision != FV_F32;
    const char *wanted = options->kernels ? options->kernels : has_wgmma ? "sm90" : "sm80";
    cuda->hopper = strcmp(wanted, "sm90") == 0;
    if (!cuda->hopper && strcmp(wanted, "sm80") != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "kernels \"%s\": a GPU has \"sm80\" and \"sm90\"", wanted);
    if (cuda->hopper && !has_wgmma)
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "kernels \"sm90\" need a Hopper GPU and 16 bits, not %s and %s", device->name,
                       fv_precision_name(options->precision));
    cuda->base.kernels = cuda->hopper ? "sm90" : "sm80";
    cuda->overlap_launches = device->major >= 9;
    return FOVEA_OK;
}

static void describe(fv_cuda *cuda, const struct cudaDeviceProp *device, fv_dtype precision)
{
    snprintf(cuda->base.name, sizeof cuda->base.name, "%.127s", device->name);
    cuda->base.activations = precision;
    const bool fp8 = device->major * 10 + device->minor >= 89 && precision == FV_BF16;
    cuda->base.weight_formats = 1U << FV_WEIGHTS_NVFP4 | (unsigned)fp8 << FV_WEIGHTS_FP8;
    cuda->base.integrated = device->integrated;
    cuda->base.total_memory = device->totalGlobalMem;
    cuda->shape.multiprocessors = device->multiProcessorCount;
}

static fovea_status start(fv_cuda *cuda, const fv_backend_options *options, fovea_error *err)
{
    struct cudaDeviceProp device;
    FV_TRY(find_device(options->device, &device, err));
    cuda->device = options->device;
    FV_TRY(choose_kernels(cuda, &device, options, err));
    describe(cuda, &device, options->precision);

    FV_TRY(fv_cuda_status(cudaSetDevice(cuda->device), "creating the CUDA context", err));
    cuda->scratch = fv_scratch_create(cuda, err);
    cuda->packer = cuda->scratch ? fv_packer_create(cuda, err) : NULL;
    if (!cuda->packer)
        return FOVEA_INTERNAL;
    if (!cuda->hopper)
        return FOVEA_OK;
    return fv_cuda_status(fv_cuda_gemm_sm90_prepare(options->precision, &cuda->shape),
                          "loading the GEMM kernel", err);
}

fv_backend *fv_cuda_open(const fv_backend_ops *ops, const fv_backend_options *options, fovea_error *err)
{
    fv_cuda *cuda = fv_cuda_new(sizeof *cuda, err);
    if (!cuda)
        return NULL;
    *cuda = (fv_cuda){.base.ops = ops, .error_lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(cuda, options, err) == FOVEA_OK)
        return &cuda->base;
    fv_cuda_close(&cuda->base);
    return NULL;
}

void fv_cuda_close(fv_backend *b)
{
    if (!b)
        return;
    fv_cuda *cuda = (fv_cuda *)b;
    fv_scratch_destroy(cuda->scratch);
    fv_packer_destroy(cuda->packer);
    free(cuda);
}

void fv_cuda_memory_used(const fv_backend *b, size_t *weights, size_t *scratch)
{
    const fv_cuda *cuda = (const fv_cuda *)b;
    *weights = fv_packer_weight_bytes(cuda->packer);
    *scratch = fv_scratch_serving_bytes(cuda->scratch);
}
