/* Number types, and conversions that need no hardware support. */
#ifndef FV_BASE_DTYPE_H
#define FV_BASE_DTYPE_H

#include "base/common.h"

FV_BEGIN_C

typedef enum fv_dtype { FV_F32, FV_F16, FV_BF16 } fv_dtype;

FV_INLINE size_t fv_dtype_size(fv_dtype dtype)
{
    return dtype == FV_F32 ? 4 : 2;
}

/* "f32", "f16" or "bf16". */
const char *fv_dtype_name(fv_dtype dtype);
/* As a precision to compute in: "fp32", "fp16" or "bf16". Any other name, or null, leaves *dtype alone. */
const char *fv_precision_name(fv_dtype dtype);
bool fv_parse_precision(const char *name, fv_dtype *dtype);

/* The typed side may be unaligned. Narrowing rounds to nearest, ties to even. */
void fv_to_floats(float *out, const void *in, fv_dtype dtype, size_t count);
void fv_from_floats(void *out, fv_dtype dtype, const float *in, size_t count);

FV_END_C
#endif
