/* A warp's two products in window attention, for 16 queries and 64 keys that are all in shared memory.
 * Results lie in registers as softmax.cuh describes, and ldmatrix loads K and V as sm80.cu shows.
 *
 * fp32 runs on the tensor cores too. Each operand is split into the sum of two TF32 numbers, and the smallest
 * of the four products is dropped, which is good to 2^-21. */
#pragma once

#include "kernels/cuda/primitives/mma.cuh"

constexpr int KEYS = 64;

struct Tf32Pair {
    uint32_t high, low;
};

/* `high` is the float rounded to TF32's 10 fraction bits, and `low` is what that leaves. */
DEVICE Tf32Pair split(uint32_t bits)
{
    const uint32_t high = (bits + 0x1000) & 0xffffe000;
    return {high, __float_as_uint(__uint_as_float(bits) - __uint_as_float(high))};
}

DEVICE void mma_split(float *c, const Tf32Pair (&a)[4], Tf32Pair b0, Tf32Pair b1)
{
    mma_tf32(c, {a[0].low, a[1].low, a[2].low, a[3].low}, b0.high, b1.high);
    mma_tf32(c, {a[0].high, a[1].high, a[2].high, a[3].high}, b0.low, b1.low);
    mma_tf32(c, {a[0].high, a[1].high, a[2].high, a[3].high}, b0.high, b1.high);
}

/* A step takes 32 bytes of each row. Fragments have the same layout in bytes for 16-bit numbers and for TF32,
 * so the same ldmatrix serves both. */
template <typename T, int D>
DEVICE void add_qk(float (&scores)[KEYS / 2], uint32_t queries, uint32_t keys)
{
    constexpr int PITCH = D * sizeof(T);
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 0; step < D * sizeof(T) / 32; step++) {
        const uint4 q = ldmatrix_x4<false>(queries + swizzled<PITCH>(lane % 16, 2 * step + lane / 16));
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            const uint4 k = ldmatrix_x4<false>(
                keys + key * PITCH + swizzled<PITCH>(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
            if constexpr (std::is_same_v<T, float>) {
                const Tf32Pair a[] = {split(q.x), split(q.y), split(q.z), split(q.w)};
                mma_split(scores + key / 2, a, split(k.x), split(k.y));
                mma_split(scores + key / 2 + 4, a, split(k.z), split(k.w));
            } else {
                const uint32_t a[] = {q.x, q.y, q.z, q.w};
                mma_k16<T>(scores + key / 2, a, k.x, k.y);
                mma_k16<T>(scores + key / 2 + 4, a, k.z, k.w);
            }
        }
    }
}

template <typename T, int D>
DEVICE void add_pv(float (&out)[D / 2], const float (&probabilities)[KEYS / 2], const uint8_t *values)
{
    constexpr int PITCH = D * sizeof(T);
    const uint32_t lane = threadIdx.x % 32;
    if constexpr (std::is_same_v<T, float>) {
        /* With t = lane % 4, a lane has the probabilities of keys 2 t and 2 t + 1, but a TF32 fragment wants
         * positions t and t + 4 along K. The order of a sum's terms is free, so the lane keeps what it has,
         * and loads the values of those same two keys, in column lane / 4. */
#pragma unroll
        for (int key = 0; key < KEYS; key += 8) {
            auto probability = [&](int i) { return split(__float_as_uint(probabilities[key / 2 + i])); };
            const Tf32Pair a[] = {probability(0), probability(2), probability(1), probability(3)};
            auto value = [&](int next, int col) {
                const uint32_t at = key * PITCH + swizzled<PITCH>(lane % 4 * 2 + next, col / 4 + lane / 16);
                return split(reinterpret_cast<const uint32_t *>(values + at)[lane / 4 % 4]);
            };
#pragma unroll
            for (int col = 0; col < D; col += 8)
                mma_split(out + col / 2, a, value(0, col), value(1, col));
        }
    } else {
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            auto pair = [&](int i) {
                return pack_pair<T>(probabilities[key / 2 + i], probabilities[key / 2 + i + 1]);
            };
            const uint32_t a[] = {pair(0), pair(2), pair(4), pair(6)};
#pragma unroll
            for (int col = 0; col < D; col += 16) {
                const uint4 v = ldmatrix_x4<true>(shared_address(values) + key * PITCH +
                                                  swizzled<PITCH>(lane % 16, col / 8 + lane / 16));
                mma_k16<T>(out + col / 2, a, v.x, v.y);
                mma_k16<T>(out + col / 2 + 4, a, v.z, v.w);
            }
        }
    }
}
