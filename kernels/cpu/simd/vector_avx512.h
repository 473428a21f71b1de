/* See vector.h, which includes this. */
#include <immintrin.h>

#ifdef FV_AMX
enum { GEMM_ROWS = 32, GEMM_VECTORS = 2, GEMM_WORDS = 256, GEMM_STREAMS = 0 };
#elif defined(FV_INT8_OPERANDS) && \
    !defined(FV_DOT) /* a dot product of several instructions needs registers */
enum { GEMM_ROWS = 4, GEMM_VECTORS = 4, GEMM_WORDS = 512, GEMM_STREAMS = 1 };
#else
enum { GEMM_ROWS = 6, GEMM_VECTORS = 4, GEMM_WORDS = 512, GEMM_STREAMS = 1 };
#endif
enum { ATTENTION_ROWS = 8, ATTENTION_VECTORS = 3 };

ALWAYS_INLINE vfloat vsplat(float x)
{
    return _mm512_set1_ps(x);
}
ALWAYS_INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return _mm512_fmadd_ps(a, b, c);
}
ALWAYS_INLINE vfloat vmax(vfloat a, vfloat b)
{
    return _mm512_max_ps(a, b);
}
ALWAYS_INLINE vfloat vmin(vfloat a, vfloat b)
{
    return _mm512_min_ps(a, b);
}
ALWAYS_INLINE vfloat vfraction(vfloat x)
{
    return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}
ALWAYS_INLINE vfloat vscale(vfloat p, vfloat x)
{
    return _mm512_scalef_ps(p, x);
}
ALWAYS_INLINE vfloat vexchange(vfloat v, int distance)
{
    switch (distance) {
    case 1: return _mm512_permute_ps(v, 0xb1);
    case 2: return _mm512_permute_ps(v, 0x4e);
    case 4: return _mm512_shuffle_f32x4(v, v, 0xb1);
    default: return _mm512_shuffle_f32x4(v, v, 0x4e);
    }
}

ALWAYS_INLINE vfloat vload_some(const float *p, int count)
{
    return count >= LANES ? _mm512_loadu_ps(p) : _mm512_zextps256_ps512(_mm256_loadu_ps(p));
}

ALWAYS_INLINE void vstore_some(float *p, vfloat v, int count)
{
    if (count >= LANES)
        _mm512_storeu_ps(p, v);
    else
        _mm256_storeu_ps(p, _mm512_castps512_ps256(v));
}

ALWAYS_INLINE vfloat vload_halves(const float *low, const float *high)
{
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(low)), _mm256_loadu_ps(high), 1);
}

/* Four perfect shuffles. */
ALWAYS_INLINE void vtranspose(vfloat rows[LANES])
{
    const vint low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, high = low + 8;
    for_unrolled (int round = 0; round < 4; round++) {
        vfloat zipped[LANES];
        for_unrolled (int i = 0; i < LANES; i++)
            zipped[i] = _mm512_permutex2var_ps(rows[i / 2], (__m512i)(i % 2 ? high : low), rows[i / 2 + 8]);
        for_unrolled (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}

ALWAYS_INLINE vunsigned vload_u8(const uint8_t *p)
{
    return (vunsigned)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)p));
}

ALWAYS_INLINE vunsigned vload_u16(const uint16_t *p)
{
    return (vunsigned)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)p));
}

ALWAYS_INLINE vfloat vload_f16(const uint16_t *p)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p));
}

ALWAYS_INLINE void vstore_u8(uint8_t *p, vunsigned v)
{
    _mm_storeu_si128((void *)p, _mm512_cvtepi32_epi8((__m512i)v));
}

ALWAYS_INLINE void vstore_u16(uint16_t *p, vunsigned v)
{
    _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16((__m512i)v));
}

ALWAYS_INLINE void vstore_f16(uint16_t *p, vfloat v)
{
    _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE vbytes bgather(const uint8_t *const *lines, size_t at)
{
    __m512i v = _mm512_castsi128_si512(_mm_loadu_si128((const void *)(lines[0] + at)));
    v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(lines[1] + at)), 1);
    v = _mm512_inserti32x4(v, _mm_loadu_si128((const void *)(lines[2] + at)), 2);
    return (vbytes)_mm512_inserti32x4(v, _mm_loadu_si128((const void *)(lines[3] + at)), 3);
}

ALWAYS_INLINE void bscatter(uint8_t *const *lines, size_t at, vbytes v)
{
    _mm_storeu_si128((void *)(lines[0] + at), _mm512_castsi512_si128((__m512i)v));
    _mm_storeu_si128((void *)(lines[1] + at), _mm512_extracti32x4_epi32((__m512i)v, 1));
    _mm_storeu_si128((void *)(lines[2] + at), _mm512_extracti32x4_epi32((__m512i)v, 2));
    _mm_storeu_si128((void *)(lines[3] + at), _mm512_extracti32x4_epi32((__m512i)v, 3));
}

ALWAYS_INLINE vbytes bshuffle(vbytes v, const int8_t pattern[16])
{
    return (vbytes)_mm512_shuffle_epi8((__m512i)v,
                                       _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)pattern)));
}

ALWAYS_INLINE vbytes bzip_low(vbytes a, vbytes b)
{
    return (vbytes)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
}
ALWAYS_INLINE vbytes bzip_high(vbytes a, vbytes b)
{
    return (vbytes)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
}
ALWAYS_INLINE vint bdot(vbytes a, vint b)
{
    return (vint)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

ALWAYS_INLINE vbytes bnarrow(vint a, vint b, vint c, vint d)
{
    return (vbytes)_mm512_packus_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b),
                                       _mm512_packs_epi32((__m512i)c, (__m512i)d));
}
