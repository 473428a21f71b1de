/* See vector.h, which includes this. The compiler maps these onto whatever every CPU of the target has. */
enum { GEMM_ROWS = 4, GEMM_VECTORS = 2, GEMM_WORDS = 256, GEMM_STREAMS = 0 };
enum { ATTENTION_ROWS = 4, ATTENTION_VECTORS = 2 };

ALWAYS_INLINE vfloat vsplat(float x)
{
    return (vfloat){x, x, x, x};
}
ALWAYS_INLINE vfloat vfma(vfloat a, vfloat b, vfloat c)
{
    return a * b + c;
}
ALWAYS_INLINE vfloat vmax(vfloat a, vfloat b)
{
    return vselect(a > b, a, b);
}
ALWAYS_INLINE vfloat vmin(vfloat a, vfloat b)
{
    return vselect(a < b, a, b);
}

ALWAYS_INLINE vfloat vfloor(vfloat x)
{
    const vfloat nearest = x + 0x1.8p23f - 0x1.8p23f;
    return vselect(nearest > x, nearest - 1, nearest);
}

ALWAYS_INLINE vfloat vexchange(vfloat v, int distance)
{
    return (vfloat){v[distance], v[1 ^ distance], v[2 ^ distance], v[3 ^ distance]};
}

ALWAYS_INLINE void vtranspose(vfloat rows[LANES])
{
    const vfloat a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    for_unrolled (int i = 0; i < LANES; i++)
        rows[i] = (vfloat){a[i], b[i], c[i], d[i]};
}

ALWAYS_INLINE vunsigned vload_u8(const uint8_t *p)
{
    return (vunsigned){p[0], p[1], p[2], p[3]};
}

ALWAYS_INLINE vunsigned vload_u16(const uint16_t *p)
{
    uint16_t x[LANES];
    memcpy(x, p, sizeof x);
    return (vunsigned){x[0], x[1], x[2], x[3]};
}

ALWAYS_INLINE vfloat vload_f16(const uint16_t *p)
{
    float x[LANES];
    fv_to_floats(x, p, FV_F16, LANES);
    return (vfloat){x[0], x[1], x[2], x[3]};
}

ALWAYS_INLINE void vstore_u8(uint8_t *p, vunsigned v)
{
    for_unrolled (int i = 0; i < LANES; i++)
        p[i] = (uint8_t)v[i];
}

ALWAYS_INLINE void vstore_u16(uint16_t *p, vunsigned v)
{
    const uint16_t x[LANES] = {v[0], v[1], v[2], v[3]};
    memcpy(p, x, sizeof x);
}

ALWAYS_INLINE void vstore_f16(uint16_t *p, vfloat v)
{
    fv_from_floats(p, FV_F16, (const float[LANES]){v[0], v[1], v[2], v[3]}, LANES);
}
