/* A warp's two products in window attention: 16 queries against 64 keys, all in shared memory.
 * Results lie in registers as softmax.cuh describes.
 *
 * fp32 runs on the tensor cores too: each operand is split into two TF32 numbers, and three of the four
 * products are kept, which is good to 2^-21. */
#pragma once

#include "kernels/cuda/primitives/mma.cuh"

constexpr int KEYS = 64;

/* Where a tile of D columns keeps a row's 16-byte unit. The swizzle keeps both cp.async and ldmatrix clear of
 * bank conflicts, which padding would not. Eight rows on, it repeats. */
template <typename T, int D>
DEVICE uint32_t unit_offset(uint32_t row, uint32_t unit)
{
    constexpr uint32_t UNITS = D * sizeof(T) / 16, MIXED = UNITS % 8 == 0 ? 8 : UNITS % 4 == 0 ? 4 : 2;
    return (row * UNITS + unit / MIXED * MIXED + (unit % MIXED ^ row % 8 / (8 / MIXED))) * 16;
}

struct Split {
    uint32_t high, low;
};

DEVICE Split split(uint32_t bits)
{
    const uint32_t high = (bits + 0x1000) & 0xffffe000;
    return {high, __float_as_uint(__uint_as_float(bits) - __uint_as_float(high))};
}

DEVICE void mma_split(float *c, const Split (&a)[4], Split b0, Split b1)
{
    mma_tf32(c, {a[0].low, a[1].low, a[2].low, a[3].low}, b0.high, b1.high);
    mma_tf32(c, {a[0].high, a[1].high, a[2].high, a[3].high}, b0.low, b1.low);
    mma_tf32(c, {a[0].high, a[1].high, a[2].high, a[3].high}, b0.high, b1.high);
}

/* ldmatrix deals out 32 bytes of a row just as both shapes of mma want them. */
template <typename T, int D>
DEVICE void add_scores(float (&scores)[KEYS / 2], uint32_t queries, uint32_t keys)
{
    constexpr int PITCH = D * sizeof(T);
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 0; step < D * sizeof(T) / 32; step++) {
        const uint4 q = load_matrices<false>(queries + unit_offset<T, D>(lane % 16, 2 * step + lane / 16));
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            const uint4 k = load_matrices<false>(
                keys + key * PITCH + unit_offset<T, D>(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
            if constexpr (std::is_same_v<T, float>) {
                const Split a[] = {split(q.x), split(q.y), split(q.z), split(q.w)};
                mma_split(scores + key / 2, a, split(k.x), split(k.y));
                mma_split(scores + key / 2 + 4, a, split(k.z), split(k.w));
            } else {
                const uint32_t a[] = {q.x, q.y, q.z, q.w};
                mma_16<T>(scores + key / 2, a, k.x, k.y);
                mma_16<T>(scores + key / 2 + 4, a, k.z, k.w);
            }
        }
    }
}

template <typename T, int D>
DEVICE void add_mix(float (&out)[D / 2], const float (&weights)[KEYS / 2], const uint8_t *values)
{
    constexpr int PITCH = D * sizeof(T);
    const uint32_t lane = threadIdx.x % 32;
    if constexpr (std::is_same_v<T, float>) {
        /* A lane holds the weights of two adjacent keys, so those serve as its k and k + 4. */
#pragma unroll
        for (int key = 0; key < KEYS; key += 8) {
            auto weight = [&](int i) { return split(__float_as_uint(weights[key / 2 + i])); };
            const Split a[] = {weight(0), weight(2), weight(1), weight(3)};
            auto value = [&](int next, int col) {
                const uint32_t at = key * PITCH + unit_offset<T, D>(lane % 4 * 2 + next, col / 4 + lane / 16);
                return split(reinterpret_cast<const uint32_t *>(values + at)[lane / 4 % 4]);
            };
#pragma unroll
            for (int col = 0; col < D; col += 8)
                mma_split(out + col / 2, a, value(0, col), value(1, col));
        }
    } else {
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            auto pair = [&](int i) { return pack_pair<T>(weights[key / 2 + i], weights[key / 2 + i + 1]); };
            const uint32_t a[] = {pair(0), pair(2), pair(4), pair(6)};
#pragma unroll
            for (int col = 0; col < D; col += 16) {
                const uint4 v = load_matrices<true>(shared_address(values) + key * PITCH +
                                                    unit_offset<T, D>(lane % 16, col / 8 + lane / 16));
                mma_16<T>(out + col / 2, a, v.x, v.y);
                mma_16<T>(out + col / 2 + 4, a, v.z, v.w);
            }
        }
    }
}
