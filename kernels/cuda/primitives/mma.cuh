/* Ampere's warp-wide matrix instructions and asynchronous copies, which every later GPU has too. */
#pragma once

#include "kernels/cuda/primitives/float8.cuh"

#define MMA(shape, type, a_and_b) \
    "mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0,%1,%2,%3}," a_and_b ",{%0,%1,%2,%3};"
#define MMA_SUMS(c) "+f"((c)[0]), "+f"((c)[1]), "+f"((c)[2]), "+f"((c)[3])

template <typename T>
DEVICE void mma_16(float *c, const uint32_t *a, uint32_t b0, uint32_t b1)
{
    if constexpr (is_bf16<T>)
        asm(MMA("m16n8k16", "bf16", "{%4,%5,%6,%7},{%8,%9}")
            : MMA_SUMS(c)
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    else
        asm(MMA("m16n8k16", "f16", "{%4,%5,%6,%7},{%8,%9}")
            : MMA_SUMS(c)
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

template <typename T>
DEVICE void mma_8(float *c, const uint32_t *a, uint32_t b)
{
    if constexpr (is_bf16<T>)
        asm(MMA("m16n8k8", "bf16", "{%4,%5},{%6}") : MMA_SUMS(c) : "r"(a[0]), "r"(a[1]), "r"(b));
    else
        asm(MMA("m16n8k8", "f16", "{%4,%5},{%6}") : MMA_SUMS(c) : "r"(a[0]), "r"(a[1]), "r"(b));
}

DEVICE void mma_tf32(float *c, uint4 a, uint32_t b0, uint32_t b1)
{
    asm(MMA("m16n8k8", "tf32", "{%4,%5,%6,%7},{%8,%9}")
        : MMA_SUMS(c)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

/* Four 8 x 8 matrices, whose rows the four groups of eight lanes point to. */
template <bool TRANSPOSE>
DEVICE uint4 load_matrices(uint32_t address)
{
    uint4 m;
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(address));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(address));
    return m;
}

/* Starts copying 16 bytes to shared memory, or zeros in their place: then `from` is never read. */
DEVICE void start_copy(uint32_t to, const void *from, bool exists)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
}

DEVICE void commit_copies()
{
    asm volatile("cp.async.commit_group;");
}

/* Until the whole block's copies have arrived, the last PENDING commits' aside. */
template <int PENDING>
DEVICE void await_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}
