#include "tests/kernels/cuda/fake/driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/kernels/cuda/fake/cuda_runtime_api.h"

fake_driver_state fake_driver;

static struct fake_allocation {
    char *data;
    size_t bytes;
    bool cleared;
} allocations[64];

static cudaError_t last_error;

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory" : "another error";
}

cudaError_t cudaGetLastError(void)
{
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

/* ---- The device ---- */

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = 12060;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 1;
    if (fake_driver.forbidden)
        return cudaErrorNotSupported;
    return fake_driver.capability ? cudaSuccess : cudaErrorInsufficientDriver;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    assert_int_equal(device, 0);
    *properties = (struct cudaDeviceProp){.name = "Fake GPU",
                                          .major = fake_driver.capability / 10,
                                          .minor = fake_driver.capability % 10,
                                          .multiProcessorCount = FAKE_MULTIPROCESSORS,
                                          .l2CacheSize = 50 << 20,
                                          .sharedMemPerMultiprocessor = 228 << 10};
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    assert_int_equal(device, 0);
    return cudaSuccess;
}

/* ---- Memory ---- */

/* The allocation that starts at `data`, or with null a free entry. */
static struct fake_allocation *allocation_at(const void *data)
{
    size_t i = 0;
    while (i + 1 < FV_COUNT(allocations) && allocations[i].data != data)
        i++;
    assert_ptr_equal(allocations[i].data, data);
    return &allocations[i];
}

void assert_on_device(const void *data, size_t bytes)
{
    assert_int_equal((uintptr_t)data % 4, 0);
    for (const struct fake_allocation *a = allocations; a < allocations + FV_COUNT(allocations); a++) {
        const size_t offset = (uintptr_t)data - (uintptr_t)a->data;
        if (offset >= a->bytes)
            continue;
        if (bytes > a->bytes - offset)
            fail_msg("%zu bytes at offset %zu overrun an allocation of %zu", bytes, offset, a->bytes);
        assert_true(a->cleared);
        return;
    }
    fail_msg("%p is not device memory", data);
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
    if (fake_driver.failing_alloc && --fake_driver.failing_alloc == 0)
        return last_error = cudaErrorMemoryAllocation;
    *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(*memory, MAP_FAILED);
    *allocation_at(NULL) = (struct fake_allocation){*memory, bytes, false};
    fake_driver.allocations++;
    fake_driver.bytes += bytes;
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory)
{
    if (!memory)
        return cudaSuccess;
    struct fake_allocation *a = allocation_at(memory);
    fake_driver.allocations--;
    fake_driver.bytes -= a->bytes;
    munmap(memory, a->bytes);
    *a = (struct fake_allocation){0};
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t bytes)
{
    return cudaMalloc(memory, bytes);
}

cudaError_t cudaFreeHost(void *memory)
{
    return cudaFree(memory);
}

/* The back end only ever clears a whole new allocation. Its pages are zero already, and touching all 32 MiB
 * of each weight arena would make the tests slow. */
cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream)
{
    (void)stream;
    struct fake_allocation *a = allocation_at(memory);
    assert_true(value == 0 && bytes == a->bytes && !a->cleared);
    a->cleared = true;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, cudaStream_t stream)
{
    assert_true(kind == cudaMemcpyDefault && stream);
    assert_on_device(to, bytes);
    memcpy(to, from, bytes);
    return cudaSuccess;
}

/* ---- Streams ---- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    assert_int_equal(flags, cudaStreamNonBlocking);
    *stream = malloc(1);
    fake_driver.streams++;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    free(stream);
    fake_driver.streams--;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    (void)stream;
    return last_error;
}
