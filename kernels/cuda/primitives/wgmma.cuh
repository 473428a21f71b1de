/* Hopper's warpgroup matrix instruction: D[64 x N] (+)= A[64 x K] B[N x K]', where K fills 32 bytes.
 *
 * Warp w of the warpgroup holds rows 16 w to 16 w + 15 of D, as the N / 8 accumulator fragments of mma.cuh
 * side by side. So register i of a lane is
 *
 *     row 16 w + lane / 4 + 8 (i / 2 % 2),   column 8 (i / 4) + 2 (lane % 4) + i % 2
 *
 * An A in registers is mma.cuh's A fragment of the same 16 rows. The instruction is asynchronous: call
 * wgmma_fence, issue any number of wgmmas, then call wgmma_commit and wgmma_wait. */
#pragma once

#include "kernels/cuda/primitives/types.cuh"

/* Describes an operand in shared memory whose rows are PITCH bytes, swizzled as TMA leaves them.
 *
 *     bits  0-13   the address, over 16
 *     bits 16-29   `panel_bytes`, over 16: where a transposed operand that is wider than PITCH continues
 *     bits 32-45   the distance between groups of eight rows, over 16
 *     bits 62-63   the swizzle's width: 1 for 128 bytes, 2 for 64, and 3 for 32 */
template <int PITCH>
struct Descriptor {
    uint32_t low;

    __device__ explicit Descriptor(uint32_t address, int panel_bytes = 16)
        : low(address >> 4 & 0x3fff | panel_bytes << 12)
    {
    }

    __device__ uint64_t plus(int bytes) const
    {
        constexpr uint64_t SWIZZLE = PITCH == 128 ? 1 : PITCH == 64 ? 2 : 3, EIGHT_ROWS = 8 * PITCH >> 4;
        return SWIZZLE << 62 | EIGHT_ROWS << 32 | (low + (bytes >> 4));
    }
};

/* Stops the compiler from moving uses of these registers across the instructions that wait for them. */
template <int N>
DEVICE void fence_registers(float (&registers)[N])
{
#pragma unroll
    for (float &r : registers)
        asm volatile("" : "+f"(r)::"memory");
}

template <typename Integer, int N>
DEVICE void fence_registers(Integer (&registers)[N])
{
#pragma unroll
    for (Integer &r : registers)
        asm volatile("" : "+r"(r)::"memory");
}

DEVICE void wgmma_fence()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void wgmma_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
DEVICE void wgmma_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* PTX needs every register spelt out. ACC_N lists the accumulators, with the constraint c, and NAMES_N their
 * operand numbers. */
// clang-format off
#define ACC_AT(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define ACC_16(c) ACC_AT(c, 0), ACC_AT(c, 4)
#define ACC_32(c) ACC_16(c), ACC_AT(c, 8), ACC_AT(c, 12)
#define ACC_48(c) ACC_32(c), ACC_AT(c, 16), ACC_AT(c, 20)
#define ACC_64(c) ACC_48(c), ACC_AT(c, 24), ACC_AT(c, 28)
#define ACC_80(c) ACC_64(c), ACC_AT(c, 32), ACC_AT(c, 36)
#define ACC_96(c) ACC_80(c), ACC_AT(c, 40), ACC_AT(c, 44)
#define ACC_112(c) ACC_96(c), ACC_AT(c, 48), ACC_AT(c, 52)
#define ACC_128(c) ACC_112(c), ACC_AT(c, 56), ACC_AT(c, 60)
#define ACC_144(c) ACC_128(c), ACC_AT(c, 64), ACC_AT(c, 68)
#define ACC_160(c) ACC_144(c), ACC_AT(c, 72), ACC_AT(c, 76)
#define ACC_176(c) ACC_160(c), ACC_AT(c, 80), ACC_AT(c, 84)
#define ACC_192(c) ACC_176(c), ACC_AT(c, 88), ACC_AT(c, 92)
#define ACC_200(c) ACC_192(c), ACC_AT(c, 96)
#define ACC_72(c) ACC_64(c), ACC_AT(c, 32)

#define NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define NAMES_32 NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_48 NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define NAMES_64 NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_80 NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define NAMES_96 NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_112 NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define NAMES_128 NAMES_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_144 NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define NAMES_160 NAMES_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define NAMES_176 NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define NAMES_192 NAMES_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define NAMES_200 NAMES_192 ",%96,%97,%98,%99"
#define NAMES_72 NAMES_64 ",%32,%33,%34,%35"

#define WGMMA(N, constraint, depth_and_types, operands, add, rest, ...) \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " add ", 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n" #N depth_and_types \
                 " {" NAMES_##N "}, " operands ", add" rest "; }" : ACC_##N(constraint) : __VA_ARGS__)

#define WGMMA_OF_T(N, ...) \
    if constexpr (is_bf16<T>) WGMMA(N, "+f", "k16.f32.bf16.bf16", __VA_ARGS__); \
    else WGMMA(N, "+f", "k16.f32.f16.f16", __VA_ARGS__)

/* A and B are in shared memory, and K runs along the rows of both. Without `add`, D is overwritten. */
#define FROM_SHARED(N, operands, add_name) \
    template <typename T> \
    DEVICE void wgmma(SumOf<T> (&d)[N / 2], uint64_t a, uint64_t b, bool add) \
    { \
        if constexpr (std::is_same_v<T, int8_t>) \
            WGMMA(N, "+r", "k32.s32.s8.s8", operands, add_name, "", "l"(a), "l"(b), "r"((int)add)); \
        else if constexpr (std::is_same_v<T, e4m3>) \
            WGMMA(N, "+f", "k32.f32.e4m3.e4m3", operands, add_name, ", 1, 1", "l"(a), "l"(b), "r"((int)add)); \
        else WGMMA_OF_T(N, operands, add_name, ", 1, 1, 0, 0", "l"(a), "l"(b), "r"((int)add)); \
    }

/* A is in four registers. B is transposed: its rows in shared memory are K, as attention's values are. */
#define FROM_REGISTERS(N, operands, add_name) \
    template <typename T> \
    DEVICE void wgmma(float (&d)[N / 2], const uint32_t *a, uint64_t b, bool add) \
    { \
        WGMMA_OF_T(N, operands, add_name, ", 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)add)); \
    }

FROM_SHARED(16, "%8, %9", "%10")
FROM_SHARED(32, "%16, %17", "%18")
FROM_SHARED(48, "%24, %25", "%26")
FROM_SHARED(64, "%32, %33", "%34")
FROM_SHARED(80, "%40, %41", "%42")
FROM_SHARED(96, "%48, %49", "%50")
FROM_SHARED(112, "%56, %57", "%58")
FROM_SHARED(128, "%64, %65", "%66")
FROM_SHARED(144, "%72, %73", "%74")
FROM_SHARED(160, "%80, %81", "%82")
FROM_SHARED(176, "%88, %89", "%90")
FROM_SHARED(192, "%96, %97", "%98")
FROM_SHARED(200, "%100, %101", "%102")
FROM_REGISTERS(64, "{%32,%33,%34,%35}, %36", "%37")
FROM_REGISTERS(72, "{%36,%37,%38,%39}, %40", "%41")
FROM_REGISTERS(80, "{%40,%41,%42,%43}, %44", "%45")
FROM_REGISTERS(128, "{%64,%65,%66,%67}, %68", "%69")
// clang-format on
