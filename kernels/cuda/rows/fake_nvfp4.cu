/* NVFP4 fake quantization of a whole tensor, at the speed of a copy.
 *
 * A thread takes pieces of 16 bytes. Rows are counted as if padded to whole NVFP4 blocks, so that the
 * pieces of a block always fall to neighbouring lanes. */
#include "kernels/cuda/primitives/float8.cuh"
#include "kernels/cuda/rows/launchers.h"
#include "kernels/cuda/rows/nvfp4.cuh"
#include "kernels/cuda/runtime/launch.cuh"

namespace
{

constexpr int THREADS = 128, PIECES = 2; /* to a thread */

enum Shape {
    FLAT,      /* aligned rows of whole blocks, which may as well be one row */
    RAGGED,    /* aligned rows of whole pieces */
    UNALIGNED, /* anything, an element at a time */
};

template <typename T>
struct alignas(16) Piece {
    static constexpr int SIZE = 16 / sizeof(T);
    T values[SIZE];
};

template <typename T>
DEVICE void round_piece(const Nvfp4 &format, uint4 &bits)
{
    if constexpr (std::is_same_v<T, float>) {
        format.round(reinterpret_cast<float(&)[4]>(bits));
    } else {
        Float8 x = unpack_float8<T>(bits);
        format.round(x.v);
        bits = pack_float8<T>(x);
    }
}

template <typename T, Shape SHAPE>
__global__ __launch_bounds__(THREADS) void fake_nvfp4_kernel(const fv_fake_nvfp4_args args,
                                                             int64_t row_pieces)
{
    constexpr int SIZE = Piece<T>::SIZE;
    const T *in = static_cast<const T *>(args.in);
    T *out = static_cast<T *>(args.out);
    int64_t at[PIECES];
    int count[PIECES];
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        const uint64_t piece = ((uint64_t)blockIdx.x * PIECES + i) * THREADS + threadIdx.x;
        const int64_t row = SHAPE == FLAT ? 0 : piece / row_pieces, col = (piece - row * row_pieces) * SIZE;
        at[i] = row * args.cols + col;
        count[i] = row < args.rows && col < args.cols ? min(args.cols - col, (int64_t)SIZE) : 0;
    }

    await_previous_kernel();
    uint4 bits[PIECES] = {};
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        if (SHAPE != UNALIGNED && count[i])
            bits[i] = *reinterpret_cast<const uint4 *>(in + at[i]);
#pragma unroll
        for (int j = 0; SHAPE == UNALIGNED && j < SIZE; j++)
            if (j < count[i])
                reinterpret_cast<Piece<T> &>(bits[i]).values[j] = in[at[i] + j];
    }
    const Nvfp4 format(*args.amax);
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        round_piece<T>(format, bits[i]);
        if (SHAPE != UNALIGNED && count[i])
            *reinterpret_cast<uint4 *>(out + at[i]) = bits[i];
#pragma unroll
        for (int j = 0; SHAPE == UNALIGNED && j < SIZE; j++)
            if (j < count[i])
                out[at[i] + j] = reinterpret_cast<Piece<T> &>(bits[i]).values[j];
    }
}

} // namespace

void fv_cuda_fake_nvfp4(fv_stream *s, const fv_fake_nvfp4_args *call)
{
    with_type(call->dtype, [&](auto t) {
        using T = decltype(t);
        fv_fake_nvfp4_args args = *call;
        const bool aligned = ((uintptr_t)args.in | (uintptr_t)args.out | args.cols * sizeof(T)) % 16 == 0;
        const bool flat = aligned && args.cols % FV_NVFP4_BLOCK == 0;
        if (flat) {
            args.cols *= args.rows;
            args.rows = 1;
        }
        const int64_t row_pieces = FV_ROUND_UP(args.cols, FV_NVFP4_BLOCK) / Piece<T>::SIZE;
        launch(s, "fake quantization",
               flat      ? fake_nvfp4_kernel<T, FLAT>
               : aligned ? fake_nvfp4_kernel<T, RAGGED>
                         : fake_nvfp4_kernel<T, UNALIGNED>,
               {FV_DIV_UP(args.rows * row_pieces, THREADS * PIECES), THREADS}, args, row_pieces);
    });
}
