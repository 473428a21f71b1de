#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/runtime/write.h"

static __global__ void write_kernel(uint32_t *to, const __grid_constant__ Jobs<uint32_t> words)
{
    if constexpr (OVERLAPS_LAUNCHES) /* unlike await_previous_kernel, this does not let the next kernel start
                                      */
        asm volatile("griddepcontrol.wait;" ::: "memory");
    to[threadIdx.x] = words.at[threadIdx.x];
    __threadfence();
}

void fv_cuda_write(fv_stream *s, void *to, const void *from, size_t bytes)
{
    uint32_t *next = static_cast<uint32_t *>(to);
    in_launches(
        static_cast<const uint32_t *>(from), bytes / sizeof *next, [](uint32_t) { return 0; },
        [&](const Jobs<uint32_t> &words, int count, int) {
            launch(s, "writing a table", write_kernel, {1, count}, next, words);
            next += count;
        });
}

cudaError_t fv_cuda_probe_kernels(cudaFuncAttributes *attributes)
{
    return cudaFuncGetAttributes(attributes, write_kernel);
}
