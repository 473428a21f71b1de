/* A tile of a product of INT8, summed in vector registers. vdot(sums, inputs, weights) adds four products of
 * bytes to each lane. Inputs lie within 127 of INPUT_OFFSET, so two products always fit 16 bits. */
#include "kernels/cpu/simd/operands.h"

#if defined(FV_PORTABLE)

enum { INPUT_OFFSET = 0, TILE_SPEED = 1 };

ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    typedef int16_t vshort __attribute__((vector_size(FV_VECTOR_BYTES)));
    typedef uint16_t vushort __attribute__((vector_size(FV_VECTOR_BYTES)));
    const vshort even = ((vshort)((vushort)inputs << 8) >> 8) * ((vshort)((vushort)weights << 8) >> 8);
    const vint pairs = (vint)(even + ((vshort)inputs >> 8) * ((vshort)weights >> 8));
    return sums + ((vint)((vunsigned)pairs << 16) >> 16) + (pairs >> 16);
}

#elif FV_VECTOR_BYTES == 64 && defined(FV_DOT)

enum { INPUT_OFFSET = 128, TILE_SPEED = 4 };

ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    return (vint)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)inputs, (__m512i)weights);
}

#elif FV_VECTOR_BYTES == 32 && defined(FV_DOT)

enum { INPUT_OFFSET = 128, TILE_SPEED = 4 };

ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    return (vint)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)inputs, (__m256i)weights);
}

#elif FV_VECTOR_BYTES == 32

enum { INPUT_OFFSET = 0, TILE_SPEED = 2 };

/* The instruction takes one side unsigned, and saturates. An offset would overflow it, so the weights' signs
 * move to the inputs. */
ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights),
                                               _mm256_sign_epi8((__m256i)inputs, (__m256i)weights));
    return sums + (vint)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

#elif FV_VECTOR_BYTES == 64

enum { INPUT_OFFSET = 0, TILE_SPEED = 1 };

/* Likewise. */
ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    const __m512i a = (__m512i)inputs, b = (__m512i)weights;
    const __m512i moved = _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(b), _mm512_setzero_si512(), a);
    return sums +
           (vint)_mm512_madd_epi16(_mm512_maddubs_epi16(_mm512_abs_epi8(b), moved), _mm512_set1_epi16(1));
}

#elif defined(FV_DOT)

enum { INPUT_OFFSET = 0, TILE_SPEED = 4 };

ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    return vdotq_s32(sums, (int8x16_t)weights, (int8x16_t)inputs);
}

#else

enum { INPUT_OFFSET = 0, TILE_SPEED = 1 };

ALWAYS_INLINE vint vdot(vint sums, vint inputs, vint weights)
{
    const int8x16_t a = (int8x16_t)inputs, b = (int8x16_t)weights;
    return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
}

#endif

enum { TILE_STEP = 4 }; /* words of depth, unrolled */

/* Integer sums may be reordered, and GCC does so until the tile no longer fits the registers. It cannot move
 * a sum across this. */
ALWAYS_INLINE vint pinned(vint sum)
{
#if defined(__x86_64__) && \
    (FV_VECTOR_BYTES < 64 || defined(__AVX512F__)) /* emulated vectors fit no register */
    __asm__ volatile("" : "+v"(sum));
#elif defined(__aarch64__)
    __asm__ volatile("" : "+w"(sum));
#endif
    return sum;
}

ALWAYS_INLINE void multiply_step(vint sums[GEMM_ROWS][GEMM_VECTORS], const int32_t *a, const int32_t *b)
{
    for_unrolled (int k = 0; k < TILE_STEP; k++) {
        vint weights[GEMM_VECTORS];
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
            weights[j] = vload_ints(b + k * TILE_COLS + j * LANES);
        for_unrolled (int j = 0; j < ROW_LINES * GEMM_STREAMS; j++)
            __builtin_prefetch((const char *)(b + (k + 8) * TILE_COLS) + j * LINE);
        for_unrolled (int i = 0; i < GEMM_ROWS; i++) {
            const vint inputs = (vint){0} + a[i * LINE_WORDS + k];
            for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
                sums[i][j] = pinned(vdot(sums[i][j], inputs, weights[j]));
        }
    }
}

static __attribute__((noinline)) void multiply_tile(const int32_t *a, const int32_t *b, int words,
                                                    const tile_lookahead *ahead, int32_t *out)
{
    enum { STEPS = LINE_WORDS / TILE_STEP };
    vint sums[GEMM_ROWS][GEMM_VECTORS];
    for_unrolled (int i = 0; i < GEMM_ROWS; i++) {
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
            sums[i][j] = (vint){0};
    }
    for (unsigned n = 0; n < (unsigned)words / TILE_STEP; n++, b += TILE_STEP * TILE_COLS) {
        fetch_weights(ahead, n);
        if (n < GEMM_ROWS * ROW_LINES)
            fetch(ahead->rows + n / ROW_LINES * ahead->rows_stride + n % ROW_LINES * LINE);
        multiply_step(sums, a + n / STEPS * GEMM_ROWS * LINE_WORDS + n % STEPS * TILE_STEP, b);
    }
    for_unrolled (int i = 0; i < GEMM_ROWS; i++) {
        for_unrolled (int j = 0; j < GEMM_VECTORS; j++)
            vstore_ints(out + i * TILE_COLS + j * LANES, sums[i][j]);
    }
}
