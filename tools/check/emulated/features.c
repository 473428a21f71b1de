/* The stand-ins need only AVX2. */
#include "kernels/cpu/features.h"

#include <stdlib.h>

bool fv_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool fv_has_avx2_vnni(void)
{
    return fv_has_avx512_vnni();
}

bool fv_has_avx512_vnni(void)
{
    return fv_has_avx2() && !getenv("FOVEA_WITHOUT_VNNI");
}

bool fv_has_avx512(void)
{
    return fv_has_avx2();
}

bool fv_has_avx512_bf16(void)
{
    return fv_has_avx2();
}

bool fv_has_amx(void)
{
    return fv_has_avx2();
}
