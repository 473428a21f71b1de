/* See vector.h, which includes this. */
#include <immintrin.h>

#if defined(FV_INT8_OPERANDS) && !defined(FV_DOT) /* a dot product of several instructions needs registers \
                                                   */
enum { GEMM_ROWS = 4, GEMM_VECTORS = 2, GEMM_WORDS = 256, GEMM_STREAMS = 0 };
#else
enum { GEMM_ROWS = 6, GEMM_VECTORS = 2, GEMM_WORDS = 256, GEMM_STREAMS = 0 };
#endif
enum { ATTENTION_ROWS = 4, ATTENTION_VECTORS = 3 };

ALWAYS_INLINE vfloat vsplat(float x)
{
    return _mm256_set1_ps(x);
}
ALWAYS_INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return _mm256_fmadd_ps(a, b, c);
}
ALWAYS_INLINE vfloat vmax(vfloat a, vfloat b)
{
    return _mm256_max_ps(a, b);
}
ALWAYS_INLINE vfloat vmin(vfloat a, vfloat b)
{
    return _mm256_min_ps(a, b);
}
ALWAYS_INLINE vfloat vfloor(vfloat x)
{
    return _mm256_floor_ps(x);
}
ALWAYS_INLINE vfloat vexchange(vfloat v, int distance)
{
    return distance == 1   ? _mm256_permute_ps(v, 0xb1)
           : distance == 2 ? _mm256_permute_ps(v, 0x4e)
                           : _mm256_permute2f128_ps(v, v, 1);
}

/* Two perfect shuffles transpose each 4 x 4 quarter; then two of the quarters change places. */
ALWAYS_INLINE void vtranspose(vfloat rows[LANES])
{
    vfloat quarters[LANES];
    for_unrolled (int i = 0; i < LANES; i += 4) {
        const vfloat a = _mm256_unpacklo_ps(rows[i], rows[i + 2]),
                     b = _mm256_unpackhi_ps(rows[i], rows[i + 2]);
        const vfloat c = _mm256_unpacklo_ps(rows[i + 1], rows[i + 3]),
                     d = _mm256_unpackhi_ps(rows[i + 1], rows[i + 3]);
        quarters[i] = _mm256_unpacklo_ps(a, c);
        quarters[i + 1] = _mm256_unpackhi_ps(a, c);
        quarters[i + 2] = _mm256_unpacklo_ps(b, d);
        quarters[i + 3] = _mm256_unpackhi_ps(b, d);
    }
    for_unrolled (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x31);
    }
}

ALWAYS_INLINE vunsigned vload_u8(const uint8_t *p)
{
    return (vunsigned)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p));
}

ALWAYS_INLINE vunsigned vload_u16(const uint16_t *p)
{
    return (vunsigned)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)p));
}

ALWAYS_INLINE vfloat vload_f16(const uint16_t *p)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p));
}

ALWAYS_INLINE void vstore_u8(uint8_t *p, vunsigned v)
{
    const __m256i low = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64((void *)p,
                     _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

ALWAYS_INLINE void vstore_u16(uint16_t *p, vunsigned v)
{
    _mm_storeu_si128((void *)p, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)v),
                                                 _mm256_extracti128_si256((__m256i)v, 1)));
}

ALWAYS_INLINE void vstore_f16(uint16_t *p, vfloat v)
{
    _mm_storeu_si128((void *)p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE vbytes bgather(const uint8_t *const *lines, size_t at)
{
    return (vbytes)_mm256_loadu2_m128i((const void *)(lines[1] + at), (const void *)(lines[0] + at));
}

ALWAYS_INLINE void bscatter(uint8_t *const *lines, size_t at, vbytes v)
{
    _mm_storeu_si128((void *)(lines[0] + at), _mm256_castsi256_si128((__m256i)v));
    _mm_storeu_si128((void *)(lines[1] + at), _mm256_extracti128_si256((__m256i)v, 1));
}

ALWAYS_INLINE vbytes bshuffle(vbytes v, const int8_t pattern[16])
{
    return (vbytes)_mm256_shuffle_epi8((__m256i)v,
                                       _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)pattern)));
}

ALWAYS_INLINE vbytes bzip_low(vbytes a, vbytes b)
{
    return (vbytes)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
}
ALWAYS_INLINE vbytes bzip_high(vbytes a, vbytes b)
{
    return (vbytes)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
}
ALWAYS_INLINE vint bdot(vbytes a, vint b)
{
    return (vint)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

ALWAYS_INLINE vbytes bnarrow(vint a, vint b, vint c, vint d)
{
    return (vbytes)_mm256_packus_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                       _mm256_packs_epi32((__m256i)c, (__m256i)d));
}
