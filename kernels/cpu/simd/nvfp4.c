#include "kernels/cpu/simd/narrow.h"

/* The end of the run goes through a buffer, so that nothing beyond it is read or written. */
ALWAYS_INLINE void round_run(fv_dtype dtype, const char *in, char *out, size_t count, float amax)
{
    const size_t group_bytes = NVFP4_GROUP * fv_dtype_size(dtype),
                 rest = count % NVFP4_GROUP * fv_dtype_size(dtype);
    for (size_t i = 0; i < count / NVFP4_GROUP; i++, in += group_bytes, out += group_bytes)
        round_nvfp4_group(dtype, in, out, amax);
    if (rest) {
        float last[NVFP4_GROUP] = {0};
        round_nvfp4_group(dtype, memcpy(last, in, rest), last, amax);
        memcpy(out, last, rest);
    }
}

void FV_FOR_ISA(fv_fake_nvfp4)(fv_dtype dtype, const void *in, void *out, size_t count, float amax)
{
    switch (dtype) {
    case FV_F32: round_run(FV_F32, in, out, count, amax); break;
    case FV_F16: round_run(FV_F16, in, out, count, amax); break;
    case FV_BF16: round_run(FV_BF16, in, out, count, amax); break;
    }
}
