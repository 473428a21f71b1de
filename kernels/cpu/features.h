/* What an x86-64 CPU and its operating system can run. */
#ifndef FV_KERNELS_CPU_FEATURES_H
#define FV_KERNELS_CPU_FEATURES_H

#include <stdbool.h>

bool fv_has_avx2(void);
bool fv_has_avx512(void);
bool fv_has_avx512_bf16(void);
bool fv_has_amx_bf16(void); /* also asks Linux to let the process use it */

#endif
