/* Launching kernels, and the shapes of grid that several of them share. */
#pragma once

#include "kernels/cuda/primitives/types.cuh"
#include "kernels/cuda/runtime/stream.h"

/* Whether this code may run beside the kernel before it at all. */
#if __CUDA_ARCH__ >= 900
constexpr bool OVERLAPS_LAUNCHES = true;
#else
constexpr bool OVERLAPS_LAUNCHES = false;
#endif

/* With programmatic dependent launch, a kernel starts while the one before it is still running. So every
 * kernel calls this before it touches memory that another reads or writes. The call also lets the next kernel
 * start. */
DEVICE void await_previous_kernel()
{
    if constexpr (OVERLAPS_LAUNCHES)
        asm volatile("griddepcontrol.launch_dependents;\ngriddepcontrol.wait;" ::: "memory");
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
    /* A kernel has to ask for more than 48 KB. The GEMM's launches vary up to half of a multiprocessor's, and
     * asking for at least that never lowers the limit under a recorded graph. */
    if (shape.shared > 48 << 10)
        fv_cuda_check(cuda,
                      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           FV_MAX((int)shape.shared, cuda->shape.shared_bytes / 2)),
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

/* Given `cols`, a row gets a warp for each WARP_COLS of them, and blockIdx.z says which. */
static inline Launch warp_per_row(int rows, int jobs = 1, int cols = WARP_COLS)
{
    return {dim3(FV_DIV_UP(rows, ROW_WARPS), jobs, FV_DIV_UP(cols, WARP_COLS)), 32 * ROW_WARPS};
}

DEVICE int warp_row()
{
    return blockIdx.x * ROW_WARPS + threadIdx.x / 32;
}

DEVICE int lane_col()
{
    return blockIdx.z * WARP_COLS + threadIdx.x % 32 * 8;
}
