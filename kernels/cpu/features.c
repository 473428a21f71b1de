#include "kernels/cpu/features.h"

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Every CPU with AVX2 and FMA also has F16C. */
bool fv_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool fv_has_avx512(void)
{
    return fv_has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool fv_has_avx512_bf16(void)
{
    return fv_has_avx512() && __builtin_cpu_supports("avx512bf16");
}

bool fv_has_amx_bf16(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* Linux 5.16; older headers lack them */
    const unsigned bf16_and_tiles = 1u << 22 | 1u << 24;
    unsigned eax, ebx, ecx, edx;
    return fv_has_avx512() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & bf16_and_tiles) == bf16_and_tiles &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
