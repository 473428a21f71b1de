/* The real back end, opened on the fake driver. */
#ifndef FV_TESTS_KERNELS_CUDA_FAKE_GPU_H
#define FV_TESTS_KERNELS_CUDA_FAKE_GPU_H

#include "kernels/cuda/device.h"
#include "tests/kernels/cuda/fake/kernels.h"

typedef struct fake_gpu {
    fv_backend *backend;
    fv_stream *stream;
} fake_gpu;

static inline fake_gpu open_fake_gpu(int capability, fv_dtype precision)
{
    fake_driver = (fake_driver_state){.capability = capability};
    fake_kernels = (fake_kernel_log){0};
    fv_backend *backend = fv_cuda_open(NULL, &(fv_backend_options){.precision = precision}, NULL);
    assert_non_null(backend);
    return (fake_gpu){backend, fv_cuda_stream_create(backend, NULL)};
}

/* Also checks that no fault was remembered, and that nothing has leaked. */
static inline void close_fake_gpu(fake_gpu gpu)
{
    assert_int_equal(fv_cuda_stream_wait(gpu.stream, NULL), FOVEA_OK);
    fv_cuda_stream_destroy(gpu.stream);
    fv_cuda_close(gpu.backend);
    assert_int_equal(fake_driver.allocations, 0);
    assert_int_equal(fake_driver.streams, 0);
}

#endif
