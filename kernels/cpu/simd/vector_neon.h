/* See vector.h, which includes this. */
#include <arm_neon.h>

#if defined(FV_INT8_OPERANDS) && !defined(FV_DOT) /* a dot product of several instructions needs registers \
                                                   */
enum { GEMM_ROWS = 4, GEMM_VECTORS = 4, GEMM_WORDS = 256, GEMM_STREAMS = 0 };
#else
enum { GEMM_ROWS = 6, GEMM_VECTORS = 4, GEMM_WORDS = 256, GEMM_STREAMS = 0 };
#endif
enum { ATTENTION_ROWS = 4, ATTENTION_VECTORS = 4 };

ALWAYS_INLINE vfloat vsplat(float x)
{
    return vdupq_n_f32(x);
}
ALWAYS_INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return vfmaq_f32(c, a, b);
}
ALWAYS_INLINE vfloat vmax(vfloat a, vfloat b)
{
    return vmaxq_f32(a, b);
}
ALWAYS_INLINE vfloat vmin(vfloat a, vfloat b)
{
    return vminq_f32(a, b);
}
ALWAYS_INLINE vfloat vfloor(vfloat x)
{
    return vrndmq_f32(x);
}
ALWAYS_INLINE vfloat vexchange(vfloat v, int distance)
{
    return distance == 1 ? vrev64q_f32(v) : vextq_f32(v, v, 2);
}

ALWAYS_INLINE void vtranspose(vfloat rows[LANES])
{
    const vfloat a = vzip1q_f32(rows[0], rows[2]), b = vzip2q_f32(rows[0], rows[2]);
    const vfloat c = vzip1q_f32(rows[1], rows[3]), d = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(a, c);
    rows[1] = vzip2q_f32(a, c);
    rows[2] = vzip1q_f32(b, d);
    rows[3] = vzip2q_f32(b, d);
}

ALWAYS_INLINE vunsigned vload_u8(const uint8_t *p)
{
    return (vunsigned){p[0], p[1], p[2], p[3]};
}

ALWAYS_INLINE vunsigned vload_u16(const uint16_t *p)
{
    return vmovl_u16(vld1_u16(p));
}

ALWAYS_INLINE vfloat vload_f16(const uint16_t *p)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

ALWAYS_INLINE void vstore_u8(uint8_t *p, vunsigned v)
{
    const uint8x16_t even = vuzp1q_u8((uint8x16_t)v, (uint8x16_t)v), lowest = vuzp1q_u8(even, even);
    memcpy(p, &lowest, LANES);
}

ALWAYS_INLINE void vstore_u16(uint16_t *p, vunsigned v)
{
    vst1_u16(p, vmovn_u32(v));
}

ALWAYS_INLINE void vstore_f16(uint16_t *p, vfloat v)
{
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(v)));
}

ALWAYS_INLINE vbytes bgather(const uint8_t *const *lines, size_t at)
{
    return vld1q_u8(lines[0] + at);
}
ALWAYS_INLINE void bscatter(uint8_t *const *lines, size_t at, vbytes v)
{
    vst1q_u8(lines[0] + at, v);
}
ALWAYS_INLINE vbytes bshuffle(vbytes v, const int8_t pattern[16])
{
    return vqtbl1q_u8(v, (uint8x16_t)vld1q_s8(pattern));
}
ALWAYS_INLINE vbytes bzip_low(vbytes a, vbytes b)
{
    return vzip1q_u8(a, b);
}
ALWAYS_INLINE vbytes bzip_high(vbytes a, vbytes b)
{
    return vzip2q_u8(a, b);
}

ALWAYS_INLINE vint bdot(vbytes a, vint b)
{
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

ALWAYS_INLINE vbytes bnarrow(vint a, vint b, vint c, vint d)
{
    return vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a), b)),
                            vqmovn_high_s32(vqmovn_s32(c), d));
}
