/* Number types, warp reductions and launching, for every kernel. */
#pragma once

#include <cfloat>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <type_traits>

#include "kernels/cuda/launchers.h"

#define DEVICE static __device__ __forceinline__

using f16 = __half;
using bf16 = __nv_bfloat16;
using e4m3 = __nv_fp8_e4m3;

template <typename T>
constexpr bool is_bf16 = std::is_same_v<T, bf16>;

constexpr unsigned ALL_LANES = 0xffffffff;
constexpr float LOG2_E = 1.4426950408889634f;

/* ---- Pairs and octets of numbers ---- */

template <typename T>
DEVICE uint32_t pack_pair(float low, float high)
{
    uint32_t pair;
    if constexpr (is_bf16<T>)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <typename T>
DEVICE float2 unpack_pair(uint32_t pair)
{
    if constexpr (is_bf16<T>)
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    else
        return __half22float2(*reinterpret_cast<const __half2 *>(&pair));
}

template <typename T>
DEVICE uint32_t add_pair(uint32_t a, uint32_t b)
{
    using Pair = std::conditional_t<is_bf16<T>, __nv_bfloat162, __half2>;
    const Pair sum = __hadd2(reinterpret_cast<Pair &>(a), reinterpret_cast<Pair &>(b));
    return reinterpret_cast<const uint32_t &>(sum);
}

/* Eight adjacent columns: the unit in which threads read and write rows. */
struct Octet {
    float v[8];
};

template <typename T>
DEVICE Octet unpack_octet(uint4 bits)
{
    const float2 a = unpack_pair<T>(bits.x), b = unpack_pair<T>(bits.y);
    const float2 c = unpack_pair<T>(bits.z), d = unpack_pair<T>(bits.w);
    return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

template <typename T>
DEVICE uint4 pack_octet(const Octet &x)
{
    return {pack_pair<T>(x.v[0], x.v[1]), pack_pair<T>(x.v[2], x.v[3]), pack_pair<T>(x.v[4], x.v[5]),
            pack_pair<T>(x.v[6], x.v[7])};
}

template <typename T>
DEVICE Octet load_octet(const T *from)
{
    if constexpr (std::is_same_v<T, float>) {
        const float4 a = reinterpret_cast<const float4 *>(from)[0],
                     b = reinterpret_cast<const float4 *>(from)[1];
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    } else {
        return unpack_octet<T>(*reinterpret_cast<const uint4 *>(from));
    }
}

template <typename T>
DEVICE Octet plus(Octet x, const T *from)
{
    const Octet y = load_octet(from);
#pragma unroll
    for (int i = 0; i < 8; i++)
        x.v[i] += y.v[i];
    return x;
}

template <typename T>
DEVICE void store_octet(T *to, const Octet &x)
{
    if constexpr (std::is_same_v<T, float>) {
        reinterpret_cast<float4 *>(to)[0] = {x.v[0], x.v[1], x.v[2], x.v[3]};
        reinterpret_cast<float4 *>(to)[1] = {x.v[4], x.v[5], x.v[6], x.v[7]};
    } else {
        *reinterpret_cast<uint4 *>(to) = pack_octet<T>(x);
    }
}

DEVICE uint2 pack_e4m3(const Octet &x)
{
    auto pair = [&](int i) -> uint32_t {
        return __nv_cvt_float2_to_fp8x2({x.v[i], x.v[i + 1]}, __NV_SATFINITE, __NV_E4M3);
    };
    return {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16};
}

template <typename T>
DEVICE T *row_of(const fv_matrix &m, int row)
{
    return static_cast<T *>(m.data) + (size_t)row * m.stride;
}

/* ---- Arithmetic ---- */

/* The sum over each aligned group of LANES lanes, in all of them. */
template <int LANES = 32>
DEVICE float lanes_sum(float x)
{
#pragma unroll
    for (int step = 1; step < LANES; step *= 2)
        x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}

template <int LANES = 32>
DEVICE float lanes_max(float x)
{
#pragma unroll
    for (int step = 1; step < LANES; step *= 2)
        x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}

/* The largest magnitude so far, NaNs aside. */
template <int N>
DEVICE float largest_of(float largest, const float (&values)[N])
{
#pragma unroll
    for (float v : values)
        largest = fmaxf(largest, fabsf(v));
    return largest;
}

DEVICE float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* ---- Launching ---- */

/* A kernel may start while the one before it is finishing, so each calls this before it touches memory that
 * another reads or writes. It also lets the next one start. */
DEVICE void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;\ngriddepcontrol.wait;" ::: "memory");
#endif
}

struct Launch {
    dim3 grid;
    dim3 threads;
    size_t shared = 0;
    int cluster = 1;
};

template <typename... Params, typename... Args>
static void launch(fv_stream *s, const char *name, void (*kernel)(Params...), Launch shape,
                   const Args &...args)
{
    if (!shape.grid.x || !shape.grid.y)
        return;
    fv_cuda *cuda = fv_cuda_enter(&s->cuda->base);
    if (shape.shared > 48 << 10)
        fv_cuda_check(cuda,
                      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared),
                      name);

    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {shape.grid, shape.threads, shape.shared, s->handle, attributes, 0};
    if (cuda->overlap_launches) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {(unsigned)shape.cluster, 1, 1};
    }
    fv_cuda_check(cuda, cudaLaunchKernelEx(&config, kernel, args...), name);
}

/* Calls `f` with a value of the type that `dtype` names. */
template <typename F>
static void with_16_bit_type(fv_dtype dtype, F f)
{
    dtype == FV_BF16 ? f(bf16()) : f(f16());
}

template <typename F>
static void with_type(fv_dtype dtype, F f)
{
    dtype == FV_F32 ? f(float()) : with_16_bit_type(dtype, f);
}

/* Calls `f` with a value of the heads' type, and the narrowest compiled width that holds them. */
template <typename F>
static void with_head_layout(const fv_attention_args &args, F f)
{
    with_16_bit_type(args.qkv.dtype, [&](auto t) {
        args.head_dim <= 64   ? f(t, std::integral_constant<int, 64>())
        : args.head_dim <= 72 ? f(t, std::integral_constant<int, 72>())
                              : f(t, std::integral_constant<int, FV_MAX_HEAD_DIM>());
    });
}

/* Jobs travel as kernel arguments, of which there may be 4 KB; blockIdx.y picks one. */
template <typename Job>
struct Jobs {
    static constexpr int CAPACITY = 3840 / sizeof(Job);
    Job at[CAPACITY];
};

/* Calls `f(jobs, count, largest size(job))` for each launch's worth. */
template <typename Job, typename Size, typename F>
static void in_launches(const Job *jobs, int count, Size size, F f)
{
    for (int first = 0; first < count; first += Jobs<Job>::CAPACITY) {
        Jobs<Job> some = {};
        int taken = 0, largest = 0;
        for (; taken < Jobs<Job>::CAPACITY && first + taken < count; taken++) {
            some.at[taken] = jobs[first + taken];
            largest = FV_MAX(largest, size(some.at[taken]));
        }
        f(some, taken, largest);
    }
}

/* For kernels that give each warp a row. */
constexpr int ROW_WARPS = 8;

static inline Launch warp_per_row(int rows, int jobs = 1)
{
    return {dim3(FV_DIV_UP(rows, ROW_WARPS), jobs), 32 * ROW_WARPS};
}

DEVICE int warp_row()
{
    return blockIdx.x * ROW_WARPS + threadIdx.x / 32;
}

#define FOR_LANE_OCTETS(col, cols) for (int col = threadIdx.x % 32 * 8; col < (cols); col += 32 * 8)
