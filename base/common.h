/* The few macros that everything uses. Valid as C and as CUDA C++. */
#ifndef FV_BASE_COMMON_H
#define FV_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define FV_BEGIN_C extern "C" {
#define FV_END_C }
#else
#define FV_BEGIN_C
#define FV_END_C
#endif

/* For arithmetic that host code and CUDA kernels share. */
#ifdef __CUDACC__
#define FV_INLINE static inline __host__ __device__
#else
#define FV_INLINE static inline
#endif

/* Before a loop in such code. A GPU keeps an array in registers only if every index is a constant. */
#ifdef __CUDA_ARCH__
#define FV_UNROLL _Pragma("unroll")
#else
#define FV_UNROLL
#endif

#define FV_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

/* These evaluate their arguments more than once. */
#define FV_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FV_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FV_MAX(a, b) ((a) > (b) ? (a) : (b))
#define FV_CLAMP(x, low, high) FV_MIN(FV_MAX(x, low), high)
#define FV_DIV_UP(a, b) (((a) + (b)-1) / (b))
#define FV_ROUND_UP(a, b) (FV_DIV_UP(a, b) * (b))

#endif
