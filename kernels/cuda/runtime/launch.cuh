/* Launching kernels, and the shapes of grid that several of them share. */
#pragma once

#include "kernels/cuda/primitives/types.cuh"
#include "kernels/cuda/runtime/stream.h"

/* With programmatic dependent launch, a kernel starts while the one before it is still running. So every
 * kernel calls this before it touches memory that another reads or writes. The call also lets the next kernel
 * start. */
DEVICE void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;\ngriddepcontrol.wait;" ::: "memory");
#endif
}

struct Launch {
    dim3 grid;
    dim3 threads;
    size_t shared = 0;
    int cluster = 1;
};

/* Does nothing for an empty grid. A failure faults the back end, with `name` in the message. */
template <typename... Params, typename... Args>
static void launch(fv_stream *s, const char *name, void (*kernel)(Params...), Launch shape,
                   const Args &...args)
{
    if (!shape.grid.x || !shape.grid.y)
        return;
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    if (shape.shared > 48 << 10) /* a kernel has to ask for more than that */
        fv_cuda_check(cuda,
                      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared),
                      name);

    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {shape.grid, shape.threads, shape.shared, s->handle, attributes, 0};
    if (cuda->overlap_launches) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {(unsigned)shape.cluster, 1, 1};
    }
    fv_cuda_check(cuda, cudaLaunchKernelEx(&config, kernel, args...), name);
}

/* ---- From an fv_dtype to a template argument ---- */

/* Calls `f` with a value of the type that `dtype` names. */
template <typename F>
static void with_16_bit_type(fv_dtype dtype, F f)
{
    dtype == FV_BF16 ? f(bf16()) : f(f16());
}

template <typename F>
static void with_type(fv_dtype dtype, F f)
{
    dtype == FV_F32 ? f(float()) : with_16_bit_type(dtype, f);
}

/* ---- Kernels that take an array of jobs ---- */

/* Jobs travel as kernel arguments, of which there may be 4 KB. blockIdx.y picks one. */
template <typename Job>
struct Jobs {
    static constexpr int CAPACITY = 3840 / sizeof(Job);
    Job at[CAPACITY];
};

/* Cuts the jobs into as many launches as they need. For each, calls f(its jobs, their count, the largest
 * size(job) among them). */
template <typename Job, typename Size, typename F>
static void in_launches(const Job *jobs, int count, Size size, F f)
{
    for (int first = 0; first < count; first += Jobs<Job>::CAPACITY) {
        Jobs<Job> some = {};
        int taken = 0, largest = 0;
        for (; taken < Jobs<Job>::CAPACITY && first + taken < count; taken++) {
            some.at[taken] = jobs[first + taken];
            largest = FV_MAX(largest, size(some.at[taken]));
        }
        f(some, taken, largest);
    }
}

/* ---- Kernels that give each warp a row ---- */

constexpr int ROW_WARPS = 8;      /* in a thread block */
constexpr int WARP_COLS = 32 * 8; /* that a warp covers at once, with a Float8 in each lane */

static inline Launch warp_per_row(int rows, int jobs = 1)
{
    return {dim3(FV_DIV_UP(rows, ROW_WARPS), jobs), 32 * ROW_WARPS};
}

DEVICE int warp_row()
{
    return blockIdx.x * ROW_WARPS + threadIdx.x / 32;
}

DEVICE int lane_col()
{
    return threadIdx.x % 32 * 8;
}
