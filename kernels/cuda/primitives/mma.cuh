/* Ampere's warp-wide matrix instructions and asynchronous copies, which every later GPU has too.
 *
 * mma computes C[16 x 8] += A[16 x K] B[8 x K]'. Each operand is made of tiles of 8 rows by 16 bytes, and a
 * register holds a lane's share of one tile: bytes 4 (lane % 4) to 4 (lane % 4) + 3 of row lane / 4. That is
 * four INT8 numbers, two 16-bit ones, or one TF32 number. The registers of a fragment are these tiles:
 *
 *                    A                       B                       C
 *              K bytes 0-15  16-31     K bytes 0-15  16-31           columns 0-7
 *     rows 0-7     a[0]      a[2]           b0        b1              c[0], c[1]
 *     rows 8-15    a[1]      a[3]                                     c[2], c[3]
 *
 * In C, a lane has columns 2 (lane % 4) and the next. So two C fragments side by side, rounded and packed in
 * pairs, are a 16-bit A fragment, and one product feeds the next without leaving the registers. */
#pragma once

#include "kernels/cuda/primitives/types.cuh"

#define MMA(shape, type, a_and_b) \
    "mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0,%1,%2,%3}," a_and_b ",{%0,%1,%2,%3};"
#define MMA_ACC(c) "+f"((c)[0]), "+f"((c)[1]), "+f"((c)[2]), "+f"((c)[3])

template <typename T>
DEVICE void mma_k16(float *c, const uint32_t *a, uint32_t b0, uint32_t b1)
{
    if constexpr (is_bf16<T>)
        asm(MMA("m16n8k16", "bf16", "{%4,%5,%6,%7},{%8,%9}")
            : MMA_ACC(c)
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    else
        asm(MMA("m16n8k16", "f16", "{%4,%5,%6,%7},{%8,%9}")
            : MMA_ACC(c)
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Takes only the first 16 bytes of K. */
template <typename T>
DEVICE void mma_k8(float *c, const uint32_t *a, uint32_t b)
{
    if constexpr (is_bf16<T>)
        asm(MMA("m16n8k8", "bf16", "{%4,%5},{%6}") : MMA_ACC(c) : "r"(a[0]), "r"(a[1]), "r"(b));
    else
        asm(MMA("m16n8k8", "f16", "{%4,%5},{%6}") : MMA_ACC(c) : "r"(a[0]), "r"(a[1]), "r"(b));
}

DEVICE void mma_int8(int32_t *c, const uint32_t *a, uint32_t b0, uint32_t b1)
{
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

DEVICE void mma_tf32(float *c, uint4 a, uint32_t b0, uint32_t b1)
{
    asm(MMA("m16n8k8", "tf32", "{%4,%5,%6,%7},{%8,%9}")
        : MMA_ACC(c)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

/* The offset of a row's 16-byte unit, in a tile whose rows are PITCH bytes. Rows are not padded. Instead,
 * units are swizzled in groups of 8, 4 or 2, the largest that divides the row, by an XOR with this:
 *
 *     row % 8         0 1 2 3 4 5 6 7
 *     groups of 8     0 1 2 3 4 5 6 7
 *     groups of 4     0 0 1 1 2 2 3 3
 *     groups of 2     0 0 0 0 1 1 1 1
 *
 * That keeps both cp.async and ldmatrix clear of bank conflicts, which padding would not. */
template <int PITCH>
DEVICE uint32_t swizzled(uint32_t row, uint32_t unit)
{
    constexpr uint32_t UNITS = PITCH / 16, SWIZZLE = UNITS % 8 == 0 ? 8 : UNITS % 4 == 0 ? 4 : 2;
    return (row * UNITS + unit / SWIZZLE * SWIZZLE + (unit % SWIZZLE ^ row % 8 / (8 / SWIZZLE))) * 16;
}

/* Loads four tiles, one to each register. Lane l gives the address of row l % 8 of tile l / 8. */
template <bool TRANSPOSE>
DEVICE uint4 ldmatrix_x4(uint32_t address)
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

/* Starts copying 16 bytes to shared memory. Unless `exists`, it writes zeros and never reads `from`. */
DEVICE void cp_async(uint32_t to, const void *from, bool exists)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
}

DEVICE void cp_async_commit()
{
    asm volatile("cp.async.commit_group;");
}

/* Waits for the copies of the whole thread block, except for those of the last PENDING commits. */
template <int PENDING>
DEVICE void cp_async_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}
