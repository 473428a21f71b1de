/* The JPEG decoder: a kernel for each step of kernels/ops/jpeg.h. blockIdx.y picks the picture. */
#include "kernels/cuda/pixels/launchers.h"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/jpeg/block.h"
#include "kernels/jpeg/subsequence.h"

constexpr int SUM_THREADS = 32 * 32, TRANSFORM_THREADS = 160;

/* Lanes look up unrelated codes, which shared memory serves several times faster than the cache does. */
DEVICE const fv_jpeg_tables *share_tables(const fv_jpeg_job &job)
{
    static_assert(sizeof(fv_jpeg_tables) % sizeof(uint4) == 0);
    __shared__ uint4 copy[sizeof(fv_jpeg_tables) / sizeof(uint4)];
    for (int i = threadIdx.x; i < FV_COUNT(copy); i += blockDim.x)
        copy[i] = reinterpret_cast<const uint4 *>(job.input)[i];
    __syncthreads();
    return reinterpret_cast<const fv_jpeg_tables *>(copy);
}

/* Each round settles at least one more thread, so there are at most FV_SEQUENCE. A photo takes 2 to 20. */
static __global__ void __launch_bounds__(FV_SEQUENCE)
    jpeg_synchronise_kernel(const __grid_constant__ Jobs<fv_jpeg_job> jobs, int pass)
{
    __shared__ fv_scan_state entries[FV_SEQUENCE + 1]; /* [i + 1] is thread i's exit */
    await_previous_kernel();
    const fv_jpeg_job &job = jobs.at[blockIdx.y];
    const int sequence = blockIdx.x, number = sequence * FV_SEQUENCE + threadIdx.x;
    if (sequence >= fv_jpeg_sequences(&job))
        return;
    const bool exists = number < job.subsequences, follows = exists && !fv_begins_interval(&job, number);
    const fv_jpeg_tables *tables = share_tables(job);
    if (threadIdx.x == 0)
        entries[0] = pass && sequence ? fv_jpeg_seams(&job, pass - 1)[sequence - 1] : 0;

    fv_scan_progress progress = exists && pass ? fv_jpeg_progress(&job)[number] : fv_scan_progress{};
    bool stale = exists && !pass;
    do {
        if (stale)
            progress = fv_try_subsequence(&job, tables, number, progress.entry);
        entries[threadIdx.x + 1] = progress.exit;
        __syncthreads();
        stale = follows && entries[threadIdx.x] != progress.entry;
        if (stale)
            progress.entry = entries[threadIdx.x];
    } while (__syncthreads_or(stale));

    if (exists)
        fv_jpeg_progress(&job)[number] = progress;
    if (threadIdx.x == FV_SEQUENCE - 1)
        fv_jpeg_seams(&job, pass)[sequence] = progress.exit;
}

/* The sum of consecutive subsequences, from the last that begins an interval. */
struct Total {
    uint64_t dc;
    int blocks;
    int restarted;
};

DEVICE Total operator+(Total before, Total after)
{
    return after.restarted ? after
                           : Total{before.dc + after.dc, before.blocks + after.blocks, before.restarted};
}

/* Gives each lane the total of its own and the lower lanes'. */
DEVICE Total running_total(Total total)
{
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const Total before = {__shfl_up_sync(ALL_LANES, total.dc, step),
                              __shfl_up_sync(ALL_LANES, total.blocks, step),
                              __shfl_up_sync(ALL_LANES, total.restarted, step)};
        if (threadIdx.x % 32 >= step)
            total = before + total;
    }
    return total;
}

/* One thread block sums a picture, a thread for each subsequence, in as many steps as that takes. */
static __global__ void __launch_bounds__(SUM_THREADS)
    jpeg_sum_kernel(const __grid_constant__ Jobs<fv_jpeg_job> jobs)
{
    __shared__ Total warps[32];
    await_previous_kernel();
    const fv_jpeg_job &job = jobs.at[blockIdx.y];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    Total carried = {};
    for (int first = 0; first < job.subsequences; first += SUM_THREADS) {
        const int number = first + threadIdx.x;
        fv_scan_progress *progress = number < job.subsequences ? fv_jpeg_progress(&job) + number : nullptr;
        const Total own =
            progress ? Total{progress->dc, progress->blocks, fv_begins_interval(&job, number)} : Total{};
        const Total in_warp = running_total(own);
        if (lane == 31)
            warps[warp] = in_warp;
        __syncthreads();
        if (warp == 0)
            warps[lane] = carried + running_total(warps[lane]);
        __syncthreads();
        const Total total = (warp ? warps[warp - 1] : carried) + in_warp;
        if (progress) {
            progress->dc = total.dc - own.dc;
            progress->blocks = total.blocks - own.blocks;
        }
        carried = warps[31];
        __syncthreads();
    }
}

static __global__ void __launch_bounds__(FV_SEQUENCE)
    jpeg_index_kernel(const __grid_constant__ Jobs<fv_jpeg_job> jobs)
{
    await_previous_kernel();
    const fv_jpeg_job &job = jobs.at[blockIdx.y];
    if (blockIdx.x >= fv_jpeg_sequences(&job))
        return;
    const int number = blockIdx.x * FV_SEQUENCE + threadIdx.x;
    const fv_jpeg_tables *tables = share_tables(job);
    if (number < job.subsequences && !fv_index_subsequence(&job, tables, number))
        *job.failed = 1;
}

static __global__ void __launch_bounds__(TRANSFORM_THREADS)
    jpeg_transform_kernel(const __grid_constant__ Jobs<fv_jpeg_job> jobs)
{
    __shared__ fv_coefficients room[TRANSFORM_THREADS];
    await_previous_kernel();
    const fv_jpeg_job &job = jobs.at[blockIdx.y];
    const int first = blockIdx.x * TRANSFORM_THREADS, number = first + threadIdx.x;
    if (first >= fv_wanted_blocks(&job))
        return;
    const bool indexed = !*job.failed;
    const fv_jpeg_tables *tables = share_tables(job);
    if (indexed && number < fv_wanted_blocks(&job) &&
        !fv_transform_block(&job, tables, number, &room[threadIdx.x]))
        *job.failed = 1;
}

void fv_cuda_jpeg(fv_stream *s, const fv_jpeg_job *jobs, int count)
{
    in_launches(
        jobs, count, [](const fv_jpeg_job &job) { return fv_jpeg_sequences(&job); },
        [&](const Jobs<fv_jpeg_job> &some, int taken, int sequences) {
            const Launch each = {dim3(sequences, taken), FV_SEQUENCE};
            /* A pass can change nothing in the sequences before its own number. */
            for (int pass = 0; pass < min(FV_SYNC_PASSES, sequences); pass++)
                launch(s, "synchronising a JPEG", jpeg_synchronise_kernel, each, some, pass);
            launch(s, "summing a JPEG", jpeg_sum_kernel, {dim3(1, taken), SUM_THREADS}, some);
            launch(s, "indexing a JPEG", jpeg_index_kernel, each, some);
        });
    in_launches(
        jobs, count, [](const fv_jpeg_job &job) { return fv_wanted_blocks(&job); },
        [&](const Jobs<fv_jpeg_job> &some, int taken, int blocks) {
            launch(s, "transforming a JPEG", jpeg_transform_kernel,
                   {dim3(FV_DIV_UP(blocks, TRANSFORM_THREADS), taken), TRANSFORM_THREADS}, some);
        });
}
