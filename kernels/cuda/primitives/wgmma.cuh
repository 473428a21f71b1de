/* Hopper's warpgroup matrix instruction: sums[64 x N] (+)= A[64 x K] B[N x K]', where K fills 32 bytes.
 *
 * PTX wants every register spelt out, hence the lists. Sum i of thread t is row 16 (t / 32) + t % 32 / 4 +
 * 8 (i / 2 % 2), column 8 (i / 4) + 2 (t % 4) + i % 2. */
#pragma once

#include "kernels/cuda/primitives/float8.cuh"

/* Describes a tile in shared memory whose rows are PITCH bytes, swizzled as the copy engine leaves them.
 * A transposed operand that is wider than a row continues `slab_bytes` further on. */
template <int PITCH>
struct Operand {
    uint32_t low;

    __device__ explicit Operand(uint32_t address, int slab_bytes = 16)
        : low(address >> 4 & 0x3fff | slab_bytes << 12)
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
DEVICE void pin(float (&registers)[N])
{
#pragma unroll
    for (float &r : registers)
        asm volatile("" : "+f"(r)::"memory");
}

template <int N>
DEVICE void pin(uint32_t (&registers)[N])
{
#pragma unroll
    for (uint32_t &r : registers)
        asm volatile("" : "+r"(r)::"memory");
}

DEVICE void wgmma_begin()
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

// clang-format off
#define SUMS_AT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_16 SUMS_AT(0), SUMS_AT(4)
#define SUMS_32 SUMS_16, SUMS_AT(8), SUMS_AT(12)
#define SUMS_48 SUMS_32, SUMS_AT(16), SUMS_AT(20)
#define SUMS_64 SUMS_48, SUMS_AT(24), SUMS_AT(28)
#define SUMS_80 SUMS_64, SUMS_AT(32), SUMS_AT(36)
#define SUMS_96 SUMS_80, SUMS_AT(40), SUMS_AT(44)
#define SUMS_112 SUMS_96, SUMS_AT(48), SUMS_AT(52)
#define SUMS_128 SUMS_112, SUMS_AT(56), SUMS_AT(60)
#define SUMS_144 SUMS_128, SUMS_AT(64), SUMS_AT(68)
#define SUMS_160 SUMS_144, SUMS_AT(72), SUMS_AT(76)
#define SUMS_176 SUMS_160, SUMS_AT(80), SUMS_AT(84)
#define SUMS_192 SUMS_176, SUMS_AT(88), SUMS_AT(92)
#define SUMS_72 SUMS_64, SUMS_AT(32)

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
#define NAMES_72 NAMES_64 ",%32,%33,%34,%35"

#define WGMMA(N, depth, type, operands, add, rest, ...) \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " add ", 0;\n" \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k" #depth ".f32." type "." type \
                 " {" NAMES_##N "}, " operands ", add, 1, 1" rest "; }" : SUMS_##N : __VA_ARGS__)

#define WGMMA_OF_T(N, ...) \
    if constexpr (is_bf16<T>) WGMMA(N, 16, "bf16", __VA_ARGS__); else WGMMA(N, 16, "f16", __VA_ARGS__)

/* A and B in shared memory, with the shared dimension along their rows. */
#define FROM_SHARED(N, operands, add_name) \
    template <typename T> \
    DEVICE void wgmma(float (&d)[N / 2], uint64_t a, uint64_t b, bool add) \
    { \
        if constexpr (std::is_same_v<T, e4m3>) \
            WGMMA(N, 32, "e4m3", operands, add_name, "", "l"(a), "l"(b), "r"((int)add)); \
        else WGMMA_OF_T(N, operands, add_name, ", 0, 0", "l"(a), "l"(b), "r"((int)add)); \
    }

/* A in four registers, and B transposed. */
#define FROM_REGISTERS(N, operands, add_name) \
    template <typename T> \
    DEVICE void wgmma(float (&d)[N / 2], const uint32_t *a, uint64_t b, bool add) \
    { \
        WGMMA_OF_T(N, operands, add_name, ", 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)add)); \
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
FROM_REGISTERS(64, "{%32,%33,%34,%35}, %36", "%37")
FROM_REGISTERS(72, "{%36,%37,%38,%39}, %40", "%41")
FROM_REGISTERS(80, "{%40,%41,%42,%43}, %44", "%45")
// clang-format on
