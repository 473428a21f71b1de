#include "kernels/cpu/features.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Every CPU with AVX2 and FMA also has F16C. */
bool fv_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool fv_has_avx2_vnni(void)
{
    unsigned eax, ebx, ecx, edx;
    return fv_has_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & 1u << 4;
}

bool fv_has_avx512(void)
{
    return fv_has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool fv_has_avx512_vnni(void)
{
    return fv_has_avx512() && __builtin_cpu_supports("avx512vnni");
}

bool fv_has_avx512_bf16(void)
{
    return fv_has_avx512() && __builtin_cpu_supports("avx512bf16");
}

bool fv_has_amx(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* Linux 5.16; older headers lack them */
    const unsigned bf16_tiles_int8 = 1u << 22 | 1u << 24 | 1u << 25;
    unsigned eax, ebx, ecx, edx;
    return fv_has_avx512() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & bf16_tiles_int8) == bf16_tiles_int8 &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

bool fv_has_neon_dot(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

#endif
