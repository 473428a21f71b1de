/* What a CPU and its operating system can run. */
#ifndef FV_KERNELS_CPU_FEATURES_H
#define FV_KERNELS_CPU_FEATURES_H

#include <stdbool.h>

/* On x86-64. */
bool fv_has_avx2(void);
bool fv_has_avx2_vnni(void);
bool fv_has_avx512(void);
bool fv_has_avx512_vnni(void);
bool fv_has_avx512_bf16(void);
bool fv_has_amx(void); /* in bf16 and INT8; also asks Linux to let the process use it */

/* On 64-bit Arm. */
bool fv_has_neon_dot(void);

#endif
