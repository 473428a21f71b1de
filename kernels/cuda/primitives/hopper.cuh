/* Hopper's mbarriers, clusters and TMA, the unit that copies tiles to shared memory. Shared memory is named
 * by 32-bit addresses throughout. */
#pragma once

#include <cuda.h>

#include "kernels/cuda/primitives/warp.cuh"

constexpr int WARPGROUP = 128;
constexpr int SHARED_BYTES = 227 << 10; /* all that a thread block may have */

/* The shuffle tells the compiler that all lanes agree, so that it can use a uniform register. */
DEVICE int warp_index()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
}

/* True in exactly one lane of the warp. */
DEVICE bool elect_one()
{
    uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

/* These move registers between warpgroups. Each thread of the caller's ends up with COUNT. */
template <int COUNT>
DEVICE void setmaxnreg_inc()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
DEVICE void setmaxnreg_dec()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

/* ---- Barriers ---- */

/* A barrier in shared memory. A phase is complete once `arrivals` threads have arrived and all expected bytes
 * have been written, and then the next begins. Waiters tell one phase from the next by its parity. */
struct MBarrier {
    uint32_t address;

    /* Barriers lie in arrays, 8 bytes apart. */
    __device__ MBarrier operator[](int index) const
    {
        return {address + 8 * index};
    }

    __device__ void init(int arrivals) const
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
    }

    __device__ void arrive() const
    {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    /* Arrives once for the calling warp, after all of its lanes have got here. */
    __device__ void arrive_warp() const
    {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            arrive();
    }

    /* Arrives at the same barrier in the cluster's thread block of this rank. */
    __device__ void arrive_at(int rank) const
    {
        asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
                     "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
                     "r"(rank)
                     : "memory");
    }

    /* Arrives, and makes the phase wait for TMA to write this many bytes too. */
    __device__ void arrive_expecting(int bytes) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                     : "memory");
    }

    /* Waits until the phase of this parity is complete. On a new barrier, parity 1 counts as complete. */
    __device__ void wait(int parity) const
    {
        asm volatile("{ .reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                     "@!over bra AGAIN; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

/* A place in a ring of stages, each of which has a `full` and an `empty` barrier. The parity flips on every
 * lap. A consumer waits for `full` with it. The producer waits for `empty` with its opposite, and so finds
 * every stage free on the first lap. */
struct RingState {
    int index = 0, parity = 0;

    __device__ void advance(int stages)
    {
        if (++index == stages) {
            index = 0;
            parity ^= 1;
        }
    }
};

/* Makes new barriers visible to TMA and to every thread of the cluster. */
DEVICE void publish_barriers(bool clustered)
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
    if (clustered)
        asm volatile("barrier.cluster.arrive.relaxed.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

/* ---- TMA ---- */

DEVICE void tma_prefetch_map(const CUtensorMap &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/* Starts copying the map's box at (x, y), whose bytes count towards `done`. `multicast` is a mask of the
 * cluster's thread blocks, each of which gets the box at the same address. With 0, only this one does. */
DEVICE void tma_load(uint32_t to, const CUtensorMap &map, MBarrier done, int x, int y, uint16_t multicast)
{
    if (multicast)
        asm volatile(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
            " [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to),
            "l"(&map), "r"(done.address), "r"(x), "r"(y), "h"(multicast)
            : "memory");
    else
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%3, %4}], [%2];" ::"r"(to),
                     "l"(&map), "r"(done.address), "r"(x), "r"(y)
                     : "memory");
}

/* The same for a map of four dimensions, without multicast. */
DEVICE void tma_load(uint32_t to, const CUtensorMap &map, MBarrier done, int4 at)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
                 "l"(&map), "r"(done.address), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
                 : "memory");
}
