/* Norms, and the quantization of a layer's input that may follow one. A row is read once, into the registers
 * of as many warps as that takes. */
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/rows/int8.cuh"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/rows/nvfp4.cuh"
#include "kernels/cuda/runtime/launch.cuh"

namespace
{

constexpr int UNITS = 4; /* of eight columns, to a thread */
constexpr int MAX_THREADS = FV_CUDA_MAX_NORM_COLS / (8 * UNITS);

constexpr int WARPS_THAT_FIT = 12;      /* a multiprocessor, with the registers that looping_kernel takes */
constexpr int LEAST_LOOPING_COLS = 512; /* narrower rows leave most of its lanes idle */

struct Affine {
    Float8 gain, bias;
};

DEVICE Affine load_affine(const fv_norm &norm, int col)
{
    return {load_float8(norm.gain + col), norm.bias ? load_float8(norm.bias + col) : Float8{}};
}

enum Result { PLAIN, FP8, INT8, FAKE_NVFP4 };

/* This thread's share of a row. Columns beyond the row hold zeros. */
template <Result RESULT>
struct RowShare {
    int cols;
    Float8 units[UNITS];

    __device__ static int col(int i)
    {
        return RESULT == INT8 ? int8_unit_col(i) : (i * blockDim.x + threadIdx.x) * 8;
    }

    /* Calls f(unit, its number) for those that exist. */
    template <typename F>
    __device__ __forceinline__ void for_each(F f)
    {
#pragma unroll
        for (int i = 0; i < UNITS; i++)
            if (col(i) < cols)
                f(units[i], i);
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

    /* affine(i) gives the gain and the bias of unit i. */
    template <typename F>
    __device__ __forceinline__ void normalise(const fv_norm &norm, int width, F affine)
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
        for_each([&](Float8 &x, int unit) {
            const Affine own = affine(unit);
#pragma unroll
            for (int i = 0; i < 8; i++)
                x.v[i] = fmaf(x.v[i] * scale, own.gain.v[i], own.bias.v[i]);
        });
    }
};

/* A thread's units as they lie in memory. Keeping them so lets all loads be issued before the first is used.
 */
template <typename T, Result RESULT>
struct StoredShare {
    std::conditional_t<sizeof(T) == 2, uint4, Float8> units[UNITS] = {};

    __device__ StoredShare(const fv_matrix &in, int index)
    {
#pragma unroll
        for (int i = 0; i < UNITS; i++) {
            const int col = RowShare<RESULT>::col(i);
            if (index >= in.rows || col >= in.cols)
                continue;
            if constexpr (sizeof(T) == 2)
                units[i] = *reinterpret_cast<const uint4 *>(row_of<T>(in, index) + col);
            else
                units[i] = load_float8(row_of<T>(in, index) + col);
        }
    }
};

/* The whole thread block must call this, even for a row beyond the last. */
template <typename T, Result RESULT, typename F>
DEVICE void finish_row(StoredShare<T, RESULT> stored, int index, const fv_norm &norm, const fv_matrix &in,
                       const fv_operand &out, F affine)
{
    RowShare<RESULT> row;
    row.cols = index < in.rows ? in.cols : 0;
#pragma unroll
    for (int i = 0; i < UNITS; i++) {
        if constexpr (sizeof(T) == 2)
            row.units[i] = unpack_float8<T>(stored.units[i]);
        else
            row.units[i] = stored.units[i];
    }
    if (norm.kind != FV_NORM_NONE) {
        row.normalise(norm, in.cols, affine);
        if constexpr (RESULT == INT8) {
#pragma unroll
            for (int i = 0; i < UNITS; i++)
                stored.units[i] = pack_float8<T>(row.units[i]);
        }
    }

    char *to = static_cast<char *>(out.data) + index * out.pitch;
    const bool writes_scale = row.cols && threadIdx.x == 0;
    if constexpr (RESULT == FP8) {
        const float scale = row.largest() / FV_E4M3_MAX, inverse = scale > 1e-30f ? 1 / scale : 0;
        if (writes_scale)
            out.scales[index] = scale;
        if (writes_scale && out.row_bytes > in.cols) /* zeros pad the row to 16 bytes */
            *reinterpret_cast<uint2 *>(to + in.cols) = {};
        row.for_each([&](Float8 &x, int i) {
#pragma unroll
            for (float &v : x.v)
                v *= inverse;
            *reinterpret_cast<uint2 *>(to + row.col(i)) = pack_e4m3(x);
        });
    } else if constexpr (RESULT == INT8) {
        const float largest = row.across_warps(rotate_for_int8(stored.units, row.units), max_or_nan);
        if (writes_scale)
            out.scales[index] = largest < INFINITY ? largest / FV_INT8_MAX : NAN;
        const float factor = fv_int8_factor(largest);
#pragma unroll
        for (int i = 0; i < UNITS; i += 2)
            if (row.cols && row.col(i) < out.row_bytes)
                *reinterpret_cast<uint4 *>(to + row.col(i)) =
                    pack_int8(row.units[i], row.units[i + 1], factor);
    } else {
        if constexpr (RESULT == FAKE_NVFP4) {
            const Nvfp4 format(row.largest());
#pragma unroll
            for (Float8 &x : row.units)
                format.round(x.v);
        }
        row.for_each([&](Float8 &x, int i) { store_float8(reinterpret_cast<T *>(to) + row.col(i), x); });
    }
}

/* A thread takes part in one row. */
template <typename T, Result RESULT>
__global__ __launch_bounds__(MAX_THREADS) void norm_kernel(const fv_norm norm, const fv_matrix in,
                                                           const fv_operand out)
{
    await_previous_kernel();
    const int index = blockIdx.x * blockDim.y + threadIdx.y;
    finish_row<T, RESULT>({in, index}, index, norm, in, out,
                          [&](int i) { return load_affine(norm, RowShare<RESULT>::col(i)); });
}

/* The gain and the bias are four times the bytes of a 16-bit row. So here a thread keeps its share of them in
 * registers, and takes row after row, each of which loads while it works on the one before. */
template <typename T, Result RESULT>
__global__ __launch_bounds__(32 * WARPS_THAT_FIT) void looping_kernel(const fv_norm norm, const fv_matrix in,
                                                                      const fv_operand out)
{
    Affine own[UNITS];
#pragma unroll
    for (int i = 0; i < UNITS; i++)
        own[i] = load_affine(norm, min(RowShare<RESULT>::col(i), in.cols - 8));
    await_previous_kernel();

    const int gap = gridDim.x * blockDim.y;
    StoredShare<T, RESULT> next(in, blockIdx.x * blockDim.y + threadIdx.y);
#pragma unroll 1
    for (int first = blockIdx.x * blockDim.y; first < in.rows; first += gap) {
        const auto stored = next;
        next = {in, (int)(first + threadIdx.y + gap)};
        finish_row(stored, first + threadIdx.y, norm, in, out, [&](int i) { return own[i]; });
    }
}

template <typename T, Result RESULT>
void launch_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand &out)
{
    const int across = FV_ROUND_UP(FV_DIV_UP(in->cols, 8 * UNITS), 32), rows = FV_MAX(128 / across, 1);
    const dim3 threads(across, rows);
    const int blocks = FV_DIV_UP(in->rows, rows);
    if constexpr (sizeof(T) == 2 && RESULT != FAKE_NVFP4) {
        if (norm->kind != FV_NORM_NONE && in->cols >= LEAST_LOOPING_COLS && across <= 32 * WARPS_THAT_FIT) {
            const int room = s->cuda->shape.multiprocessors * (WARPS_THAT_FIT * 32 / (across * rows));
            return launch(s, "norm", looping_kernel<T, RESULT>, {FV_MIN(blocks, room), threads}, *norm, *in,
                          out);
        }
    }
    launch(s, "norm", norm_kernel<T, RESULT>, {blocks, threads}, *norm, *in, out);
}

} // namespace

void fv_cuda_norm(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    with_type(in->dtype, [&](auto t) { launch_norm<decltype(t), PLAIN>(s, norm, in, fv_operand_of(out)); });
}

void fv_cuda_norm_to_bytes(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_operand *out)
{
    (out->format == FV_WEIGHTS_INT8 ? launch_norm<bf16, INT8> : launch_norm<bf16, FP8>)(s, norm, in, *out);
}

void fv_cuda_norm_to_nvfp4(fv_stream *s, const fv_norm *norm, const fv_matrix *in, const fv_matrix *out)
{
    with_type(in->dtype,
              [&](auto t) { launch_norm<decltype(t), FAKE_NVFP4>(s, norm, in, fv_operand_of(out)); });
}
