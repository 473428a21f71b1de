/* Hopper's barriers, clusters and copy engine. Shared memory is named by 32-bit addresses throughout. */
#pragma once

#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/runtime/tma.h"

constexpr int WARPGROUP = 128;
constexpr int SHARED_BYTES = 227 << 10; /* all that a block may have */

/* The same in every lane, in a way that lets the compiler keep it in a uniform register. */
DEVICE int warp_index()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
}

DEVICE bool elect_one()
{
    uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

template <int COUNT>
DEVICE void claim_registers()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
DEVICE void yield_registers()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

/* ---- Barriers ---- */

struct Barrier {
    uint32_t address;

    __device__ Barrier operator[](int index) const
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

    /* One arrival for the calling warp, after all that its lanes did. */
    __device__ void arrive_warp() const
    {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            arrive();
    }

    /* Arrives at the same barrier in another block of the cluster. */
    __device__ void arrive_at(int block) const
    {
        asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
                     "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
                     "r"(block)
                     : "memory");
    }

    __device__ void arrive_expecting(int bytes) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                     : "memory");
    }

    /* Until the phase of this parity is over. On a fresh barrier, parity 1 already is. */
    __device__ void wait(int parity) const
    {
        asm volatile("{ .reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
                     "@!over bra AGAIN; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

/* A place in a ring of buffers. */
struct Cursor {
    int slot = 0, parity = 0;

    __device__ void advance(int slots)
    {
        if (++slot == slots) {
            slot = 0;
            parity ^= 1;
        }
    }
};

/* Makes new barriers visible to the copy engine and to every thread of the cluster. */
DEVICE void publish_barriers(bool clustered)
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
    if (clustered)
        asm volatile("barrier.cluster.arrive.relaxed.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

/* ---- The copy engine ---- */

DEVICE void prefetch_map(const CUtensorMap &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/* Copies a box to the same address in each block of the mask, or with a mask of 0 to this one. */
DEVICE void copy_box(uint32_t to, const CUtensorMap &map, Barrier done, int x, int y, uint16_t blocks)
{
    if (blocks)
        asm volatile(
            "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
            " [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to),
            "l"(&map), "r"(done.address), "r"(x), "r"(y), "h"(blocks)
            : "memory");
    else
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%3, %4}], [%2];" ::"r"(to),
                     "l"(&map), "r"(done.address), "r"(x), "r"(y)
                     : "memory");
}

DEVICE void copy_box(uint32_t to, const CUtensorMap &map, Barrier done, int4 at)
{
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
                 "l"(&map), "r"(done.address), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
                 : "memory");
}
