#include "base/dtype.h"

#include <math.h>
#include <string.h>

typedef union {
    float value;
    uint32_t bits;
} word;

static float from_f16(uint16_t half)
{
    /* Shifted into place, the fields mean the right number scaled by 2^-112, subnormals included. */
    word w = {.bits = (uint32_t)(half & 0x7fff) << 13};
    if ((half & 0x7c00) == 0x7c00)
        w.bits |= 0x7f800000;
    else
        w.value *= 0x1p112f;
    w.bits |= (uint32_t)(half & 0x8000) << 16;
    return w.value;
}

static uint16_t to_f16(float value)
{
    const uint32_t sign = (word){value}.bits >> 16 & 0x8000;
    const word size = {fabsf(value)};
    if (isnan(value))
        return sign | 0x7e00;
    if (size.value >= 65520)
        return sign | 0x7c00;
    if (size.value < 0x1p-14f) /* adding 0.5 rounds to a multiple of 2^-24, the subnormal step */
        return sign | ((word){size.value + 0.5f}.bits & 0x7ff);
    return sign | (size.bits - (112u << 23) + 0xfff + (size.bits >> 13 & 1)) >> 13;
}

static uint16_t to_bf16(float value)
{
    const uint32_t bits = (word){value}.bits;
    return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

const char *fv_dtype_name(fv_dtype dtype)
{
    static const char *const names[] = {[FV_F32] = "f32", [FV_F16] = "f16", [FV_BF16] = "bf16"};
    return names[dtype];
}

static const char *const precisions[] = {[FV_F32] = "fp32", [FV_F16] = "fp16", [FV_BF16] = "bf16"};

const char *fv_precision_name(fv_dtype dtype)
{
    return precisions[dtype];
}

bool fv_parse_precision(const char *name, fv_dtype *dtype)
{
    for (size_t i = 0; name && i < FV_COUNT(precisions); i++) {
        if (!strcmp(name, precisions[i])) {
            *dtype = (fv_dtype)i;
            return true;
        }
    }
    return false;
}

void fv_to_floats(float *out, const void *in, fv_dtype dtype, size_t count)
{
    if (dtype == FV_F32) {
        memcpy(out, in, count * sizeof *out);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, (const char *)in + 2 * i, 2);
        out[i] = dtype == FV_F16 ? from_f16(half) : (word){.bits = (uint32_t)half << 16}.value;
    }
}

void fv_from_floats(void *out, fv_dtype dtype, const float *in, size_t count)
{
    if (dtype == FV_F32) {
        memcpy(out, in, count * sizeof *in);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint16_t half = dtype == FV_F16 ? to_f16(in[i]) : to_bf16(in[i]);
        memcpy((char *)out + 2 * i, &half, 2);
    }
}
