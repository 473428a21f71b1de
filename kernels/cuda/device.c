#include "kernels/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/linear/cublaslt.h"
#include "kernels/cuda/linear/gemm_sm90.h"
#include "kernels/cuda/linear/method.h"
#include "kernels/cuda/linear/packer.h"
#include "kernels/cuda/linear/scratch.h"
#include "kernels/cuda/runtime/write.h"

static fovea_status find_device(int ordinal, struct cudaDeviceProp *device, fovea_error *err)
{
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found != cudaSuccess)
        return fv_fail(err, FOVEA_UNSUPPORTED, "no usable GPU: %s",
                       found == cudaErrorInsufficientDriver
                           ? "the NVIDIA driver is missing, or older than this build's CUDA"
                       : found == cudaErrorNotSupported
                           ? "CUDA says \"operation not supported\"; on a Jetson, the user must be in the "
                             "groups video and render"
                           : cudaGetErrorString(found));
    if (ordinal < 0 || ordinal >= count)
        return fv_fail(err, FOVEA_UNSUPPORTED, "there is no GPU %d: this machine shows %d, numbered from 0",
                       ordinal, count);
    return fv_cuda_status(cudaGetDeviceProperties(device, ordinal), "querying the GPU", err);
}

static const fv_cuda_set SM90 = {"sm90", true, {&fv_fused_sm90}},
                         SM80 = {"sm80", false, {&fv_fused_sm80, &fv_unfused}},
                         CUBLAS = {"cublas", false, {&fv_unfused, &fv_fused_sm80}};

/* Data-centre Blackwell and Thor, which are 10.x and 11.x, have tensor-core instructions that only cuBLASLt
 * uses. So may a card that is newer than those that we know. */
static const fv_cuda_set *fastest_set(const struct cudaDeviceProp *device)
{
    return device->major == 9 ? &SM90 : device->major == 8 || device->major == 12 ? &SM80 : &CUBLAS;
}

static fovea_status choose_kernels(fv_cuda *cuda, const struct cudaDeviceProp *device,
                                   const fv_backend_options *options, fovea_error *err)
{
    static const fv_cuda_set *const sets[] = {&SM90, &SM80, &CUBLAS};
    if (device->major < 8)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s has compute capability %d.%d; fovea needs 8.0 or later",
                       device->name, device->major, device->minor);
    const fv_cuda_set *asked = NULL;
    for (size_t i = 0; options->kernels && i < FV_COUNT(sets); i++)
        if (!strcmp(options->kernels, sets[i]->name))
            asked = sets[i];
    if (options->kernels && !asked)
        return fv_fail(err, FOVEA_UNSUPPORTED, "kernels \"%s\": a GPU has \"sm90\", \"sm80\" and \"cublas\"",
                       options->kernels);
    if (asked && asked->wgmma && (device->major != 9 || options->precision == FV_F32))
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "kernels \"sm90\" need a Hopper GPU and 16 bits, not %s and %s", device->name,
                       fv_precision_name(options->precision));
    /* None of our GEMMs is exact enough for fp32. */
    cuda->set = options->precision == FV_F32 ? &CUBLAS : asked ? asked : fastest_set(device);
    return FOVEA_OK;
}

/* From the data sheets, but for Hopper's, which was measured. The cards with little shared memory also have
 * the narrower tensor cores. A GeForce has half of that again, but is not told apart here. */
static int products_per_cycle(const struct cudaDeviceProp *device)
{
    return device->sharedMemPerMultiprocessor <= FV_LEAST_SHARED_BYTES ? 512
           : device->major == 8                                        ? 1024
                                                                       : 1365;
}

static void describe(fv_cuda *cuda, const struct cudaDeviceProp *device, const fv_backend_options *options)
{
    snprintf(cuda->base.name, sizeof cuda->base.name, "%.127s", device->name);
    int driver = 0;
    cudaDriverGetVersion(&driver);
    snprintf(cuda->base.details, sizeof cuda->base.details,
             "compute capability %d.%d, %d multiprocessors with %zu KB each, %d MB of L2, %zu MB of memory, "
             "driver for CUDA %d.%d",
             device->major, device->minor, device->multiProcessorCount,
             device->sharedMemPerMultiprocessor >> 10, device->l2CacheSize >> 20,
             device->totalGlobalMem >> 20, driver / 1000, driver % 1000 / 10);
    cuda->base.kernels = cuda->set->name;
    cuda->base.activations = options->precision;
    const unsigned int8 = options->precision == FV_BF16,
                   fp8 = int8 && device->major * 10 + device->minor >= 89;
    cuda->base.weight_formats = 1U << FV_WEIGHTS_NVFP4 | int8 << FV_WEIGHTS_INT8 | fp8 << FV_WEIGHTS_FP8;
    cuda->base.integrated = device->integrated;
    cuda->base.total_memory = device->totalGlobalMem;
    const fv_gpu_shape smallest = {.multiprocessors = 8,
                                   .shared_bytes = FV_LEAST_SHARED_BYTES,
                                   .products_per_cycle = 512,
                                   .l2_bytes = 2 << 20};
    const fv_gpu_shape own = {.multiprocessors = device->multiProcessorCount,
                              .shared_bytes = (int)device->sharedMemPerMultiprocessor,
                              .products_per_cycle = products_per_cycle(device),
                              .l2_bytes = device->l2CacheSize};
    cuda->shape = options->smallest_card ? smallest : own;
}

static fovea_status load_kernels(fv_cuda *cuda, const struct cudaDeviceProp *device, fovea_error *err)
{
    struct cudaFuncAttributes kernel;
    const cudaError_t found = fv_cuda_probe_kernels(&kernel);
    if (found != cudaSuccess) {
        cudaGetLastError();
        return fv_fail(err, FOVEA_UNSUPPORTED,
                       "this build has no kernels for %s (%s): build with FOVEA_CUDA_ARCHS=%d%d",
                       device->name, cudaGetErrorString(found), device->major, device->minor);
    }
    /* Code that was compiled for an earlier card lacks the wait for the previous kernel. */
    cuda->overlap_launches = kernel.ptxVersion >= 90;
    if (cuda->set->wgmma)
        return fv_cuda_status(fv_cuda_gemm_sm90_prepare(cuda->base.activations, &cuda->shape),
                              "loading the GEMM kernel", err);
    return cuda->set != &CUBLAS || (cuda->cublaslt = fv_cublaslt_open(err)) ? FOVEA_OK : FOVEA_UNSUPPORTED;
}

static fovea_status start(fv_cuda *cuda, const fv_backend_options *options, fovea_error *err)
{
    struct cudaDeviceProp device;
    FV_TRY(find_device(options->device, &device, err));
    cuda->device = options->device;
    FV_TRY(choose_kernels(cuda, &device, options, err));
    describe(cuda, &device, options);

    FV_TRY(fv_cuda_status(cudaSetDevice(cuda->device), "creating the CUDA context", err));
    FV_TRY(load_kernels(cuda, &device, err));
    cuda->scratch = fv_scratch_create(cuda, err);
    cuda->packer = cuda->scratch ? fv_packer_create(cuda, err) : NULL;
    return cuda->packer ? FOVEA_OK : FOVEA_INTERNAL;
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
    fv_cublaslt_close(cuda->cublaslt);
    free(cuda);
}

void fv_cuda_memory_used(const fv_backend *b, size_t *weights, size_t *scratch)
{
    const fv_cuda *cuda = (const fv_cuda *)b;
    *weights = fv_packer_weight_bytes(cuda->packer);
    *scratch = fv_scratch_serving_bytes(cuda->scratch);
}
