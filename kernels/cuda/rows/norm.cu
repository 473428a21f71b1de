/* Norms, and the quantization of a layer's input that may follow one. A row is read once, into the registers
 * of as many warps as that takes. */
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/rows/nvfp4.cuh"
#include "kernels/cuda/runtime/launch.cuh"

namespace
{

constexpr int UNITS = 4; /* of eight columns, to a thread */
constexpr int MAX_THREADS = FV_CUDA_MAX_NORM_COLS / (8 * UNITS);

/* This thread's share of a row. Columns beyond the row hold zeros. */
struct RowShare {
    const int index = blockIdx.x * blockDim.y + threadIdx.y;
    int cols;
    Float8 units[UNITS];

    __device__ int col(int i) const
    {
        return (i * blockDim.x + threadIdx.x) * 8;
    }

    /* Calls f(unit, its first column) for those that exist. */
    template <typename F>
    __device__ __forceinline__ void for_each(F f)
    {
#pragma unroll
        for (int i = 0; i < UNITS; i++)
            if (col(i) < cols)
                f(units[i], col(i));
    }

    /* Combines the results of the row's warps. The whole thread block must call it. */
    template <typename F>
    __device__ __forceinline__ float across_warps(float own, F combine) const
    {
        __shared__ float by_warp[MAX_THREADS / 32];
        const int warps = blockDim.x / 32;
        if (warps == 1)
            return own;
        float *ours = by_warp + threadIdx.y * warps;
        __syncthreads();
        if (threadIdx.x % 32 == 0)
            ours[threadIdx.x / 32] = own;
        __syncthreads();
        float total = ours[0];
#pragma unroll 1
        for (int i = 1; i < warps; i++)
            total = combine(total, ours[i]);
        return total;
    }

    __device__ float total(float own) const
    {
        return across_warps(lanes_sum(own), [](float a, float b) { return a + b; });
    }

    __device__ __forceinline__ float largest() const
    {
        float own = 0;
#pragma unroll
        for (const Float8 &x : units)
            own = largest_of(own, x.v);
        return across_warps(lanes_max(own), [](float a, float b) { return fmaxf(a, b); });
    }

    __device__ __forceinline__ void normalise(const fv_norm &norm, int width)
    {
        float sum = 0, squares = 0;
        for_each([&](Float8 &x, int) { sum += add_moments({}, x).x; });
        const float mean = norm.kind == FV_NORM_LAYER ? total(sum) / width : 0;
        for_each([&](Float8 &x, int) {
#pragma unroll
            for (float &v : x.v)
                v -= mean;
            squares += add_moments({}, x).y;
        });
        const float scale = 1 / sqrtf(total(squares) / width + norm.epsilon);
        for_each([&](Float8 &x, int at) {
            const Float8 gain = load_float8(norm.gain + at),
                         bias = norm.bias ? load_float8(norm.bias + at) : Float8{};
#pragma unroll
            for (int i = 0; i < 8; i++)
                x.v[i] = fmaf(x.v[i] * scale, gain.v[i], bias.v[i]);
        });
    }
};

enum Result { PLAIN, FP8, FAKE_NVFP4 };

template <typename T, Result RESULT>
__global__ __launch_bounds__(MAX_THREADS) void norm_kernel(const fv_norm norm, const fv_matrix in,
                                                           const fv_operand out)
{
    await_previous_kernel();
    RowShare row;
    row.cols = row.index < in.rows ? in.cols : 0;
    if constexpr (std::is_same_v<T, float>) {
#pragma unroll
        for (int i = 0; i < UNITS; i++)
            row.units[i] =
                row.col(i) < row.cols ? load_float8(row_of<T>(in, row.index) + row.col(i)) : Float8{};
    } else {
        uint4 bits[UNITS]; /* so that all loads are issued before the first is used */
#pragma unroll
        for (int i = 0; i < UNITS; i++)
            bits[i] = row.col(i) < row.cols
                          ? *reinterpret_cast<const uint4 *>(row_of<T>(in, row.index) + row.col(i))
                          : uint4{};
#pragma unroll
        for (int i = 0; i < UNITS; i++)
            row.units[i] = unpack_float8<T>(bits[i]);
    }
    if (norm.kind != FV_NORM_NONE)
        row.normalise(norm, in.cols);

    char *to = static_cast<char *>(out.data) + row.index * out.pitch;
    if constexpr (RESULT == FP8) {
        const float scale = row.largest() / FV_E4M3_MAX, inverse = scale > 1e-30f ? 1 / scale : 0;
        if (row.cols && threadIdx.x == 0)
            out.scales[row.index] = scale;
        if (row.cols && threadIdx.x == 0 && out.row_bytes > in.cols) /* zeros pad the row to 16 bytes */
            *reinterpret_cast<uint2 *>(to + in.cols) = {};
        row.for_each([&](Float8 &x, int col) {
#pragma unroll
            for (float &v : x.v)
                v *= inverse;
            *reinterpret_cast<uint2 *>(to + col) = pack_e4m3(x);
        });
    } else {
        if constexpr (RESULT == FAKE_NVFP4) {
            const Nvfp4 format(row.largest());
#pragma unroll
            for (Float8 &x : row.units)
                format.round(x.v);
        }
        row.for_each([&](Float8 &x, int col) { store_float8(reinterpret_cast<T *>(to) + col, x); });
    }
}

template <typename T, Result RESULT>
void launch_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand &out)
{
    const int across = FV_ROUND_UP(FV_DIV_UP(in->cols, 8 * UNITS), 32), rows = FV_MAX(128 / across, 1);
    launch(s, "norm", norm_kernel<T, RESULT>, {FV_DIV_UP(in->rows, rows), dim3(across, rows)}, *norm, *in,
           out);
}

} // namespace

void fv_cuda_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    with_type(in->dtype, [&](auto t) { launch_norm<decltype(t), PLAIN>(s, norm, in, fv_operand_of(out)); });
}

void fv_cuda_norm_to_fp8(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand *out)
{
    launch_norm<bf16, FP8>(s, norm, in, *out);
}

void fv_cuda_norm_to_nvfp4(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    with_type(in->dtype,
              [&](auto t) { launch_norm<decltype(t), FAKE_NVFP4>(s, norm, in, fv_operand_of(out)); });
}
