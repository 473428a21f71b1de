/* Stands in for the toolkit's header, with just what the code under test uses. driver.c implements it. */
#ifndef FV_TESTS_KERNELS_CUDA_FAKE_CUDA_RUNTIME_API_H
#define FV_TESTS_KERNELS_CUDA_FAKE_CUDA_RUNTIME_API_H

#include <stddef.h>

typedef enum {
    cudaSuccess,
    cudaErrorMemoryAllocation,
    cudaErrorInsufficientDriver,
    cudaErrorNotSupported,
    cudaErrorNoKernelImageForDevice
} cudaError_t;
typedef struct CUstream_st *cudaStream_t;

#define cudaStreamPerThread ((cudaStream_t)NULL)
enum { cudaStreamNonBlocking = 1, cudaMemcpyDefault = 4 };

struct cudaDeviceProp {
    char name[256];
    int major, minor;
    int multiProcessorCount, integrated, l2CacheSize;
    size_t totalGlobalMem, sharedMemPerMultiprocessor;
};

struct cudaFuncAttributes {
    int ptxVersion;
};

const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError(void);

cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device);
cudaError_t cudaSetDevice(int device);

cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaMallocHost(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaFreeHost(void *memory);
cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);

#endif
