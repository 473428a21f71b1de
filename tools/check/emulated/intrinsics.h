/* AVX-512, VNNI and AMX on a CPU that has only AVX2: SIMDe's versions, and those that it lacks. Included
 * before all else, it replaces the compiler's intrinsics by name. */
#pragma GCC system_header

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <assert.h>
#include <immintrin.h>
#include <math.h>
#include <simde/x86/avx512.h>
#include <string.h>

typedef int32_t wide_ints __attribute__((vector_size(64)));
typedef uint16_t wide_shorts __attribute__((vector_size(32)));
typedef uint8_t wide_bytes __attribute__((vector_size(16)));

static inline __m512 join_halves(__m256 low, __m256 high)
{
    const __m256 halves[2] = {low, high};
    __m512 v;
    memcpy(&v, halves, sizeof v);
    return v;
}

static inline __m256 half_of(__m512 v, int index)
{
    __m256 halves[2];
    memcpy(halves, &v, sizeof v);
    return halves[index];
}

static inline __m512 shuffle_quarters(__m512 a, __m512 b, int order)
{
    __m128 from[2][4], to[4];
    memcpy(from[0], &a, sizeof a);
    memcpy(from[1], &b, sizeof b);
    for (int i = 0; i < 4; i++)
        to[i] = from[i / 2][order >> 2 * i & 3];
    memcpy(&a, to, sizeof a);
    return a;
}

#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_madd_epi16
#undef _mm512_permute_ps
#undef _mm512_reduce_ps
#undef _mm512_shuffle_f32x4
#undef _mm512_zextps256_ps512
#define _mm512_cvtepi32_epi16(v) ((__m256i) __builtin_convertvector((wide_ints)(v), wide_shorts))
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm512_cvtepi32_epi8(v) ((__m128i) __builtin_convertvector((wide_ints)(v), wide_bytes))
#define _mm512_cvtepu16_epi32(v) ((__m512i) __builtin_convertvector((wide_shorts)(v), wide_ints))
#define _mm512_cvtepu8_epi32(v) ((__m512i) __builtin_convertvector((wide_bytes)(v), wide_ints))
#define _mm512_cvtph_ps(v)                                       \
    join_halves(_mm256_cvtph_ps(_mm256_extracti128_si256(v, 0)), \
                _mm256_cvtph_ps(_mm256_extracti128_si256(v, 1)))
#define _mm512_cvtps_ph(v, mode) \
    _mm256_set_m128i(_mm256_cvtps_ph(half_of(v, 1), mode), _mm256_cvtps_ph(half_of(v, 0), mode))
#define _mm512_madd_epi16 simde_mm512_madd_epi16 /* the alias of SIMDe 0.7.4 is wrong */
#define _mm512_permute_ps(v, order) \
    join_halves(_mm256_permute_ps(half_of(v, 0), order), _mm256_permute_ps(half_of(v, 1), order))
#define _mm512_reduce_ps(v, mode) \
    ((v)-join_halves(_mm256_round_ps(half_of(v, 0), mode), _mm256_round_ps(half_of(v, 1), mode)))
#define _mm512_shuffle_f32x4 shuffle_quarters
#define _mm512_zextps256_ps512(v) join_halves(v, _mm256_setzero_ps())

/* ---- AMX, with every tile at its full size ---- */

static _Thread_local union {
    float floats[16][16];
    uint32_t pairs[16][16];
    int32_t sums[16][16];
    int8_t bytes[16][16][4];
} tile_registers[8];
static _Thread_local int tiles_configured;

static inline void configure_tiles(const uint8_t config[64])
{
    uint8_t full[64] = {1};
    for (int tile = 0; tile < 8; tile++) {
        full[16 + 2 * tile] = 64;
        full[48 + tile] = 16;
    }
    tiles_configured = !memcmp(config, full, sizeof full);
}

static inline void load_tile(int tile, const void *from, size_t stride)
{
    assert(tiles_configured);
    for (int row = 0; row < 16; row++)
        memcpy(tile_registers[tile].floats[row], (const char *)from + row * stride, 64);
}

static inline void store_tile(int tile, void *to, size_t stride)
{
    for (int row = 0; row < 16; row++)
        memcpy((char *)to + row * stride, tile_registers[tile].floats[row], 64);
}

static inline void multiply_tiles(int sums, int a, int b)
{
    for (int row = 0; row < 16; row++) {
        __m512 sum = _mm512_loadu_ps(tile_registers[sums].floats[row]);
        for (int k = 0; k < 16; k++)
            sum = _mm512_dpbf16_ps(sum, (__m512bh)_mm512_set1_epi32(tile_registers[a].pairs[row][k]),
                                   (__m512bh)_mm512_loadu_si512(tile_registers[b].pairs[k]));
        _mm512_storeu_ps(tile_registers[sums].floats[row], sum);
    }
}

static inline void multiply_byte_tiles(int sums, int a, int b)
{
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            for (int col = 0; col < 16; col++)
                for (int i = 0; i < 4; i++)
                    tile_registers[sums].sums[row][col] +=
                        tile_registers[a].bytes[row][k][i] * tile_registers[b].bytes[k][col][i];
}

#undef _tile_zero
#undef _tile_dpbssd
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_dpbf16ps
#define _tile_loadconfig(config) configure_tiles((const uint8_t *)(config))
#define _tile_release() (tiles_configured = 0)
#define _tile_loadd load_tile
#define _tile_stream_loadd load_tile
#define _tile_stored store_tile
#define _tile_dpbf16ps multiply_tiles
#define _tile_dpbssd multiply_byte_tiles
#define _tile_zero(tile) memset(&tile_registers[tile], 0, sizeof *tile_registers)
