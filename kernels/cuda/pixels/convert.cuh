/* Converting stored pixels to RGB, four at a time. A packed pixel has red in its lowest byte. */
#ifndef FV_KERNELS_CUDA_PIXELS_CONVERT_CUH
#define FV_KERNELS_CUDA_PIXELS_CONVERT_CUH

#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/pixels.h"

DEVICE uint32_t packed(fv_rgb pixel)
{
    return pixel.r | pixel.g << 8 | pixel.b << 16;
}

/* fv_jfif_pixel for four pixels that share four chroma samples of each row. Cb and Cr travel in a word's
 * halves. */
DEVICE void convert_jfif_quad(const fv_pixels &source, int x, int y, uint32_t (&quad)[4])
{
    const size_t near = (y >> source.half_height) * source.stride[1];
    const size_t far = source.half_height ? fv_farther_sample(y, source.height) * source.stride[1] : near;
    const int columns[] = {max(x / 2 - 1, 0), x / 2, x / 2 + 1, min(x / 2 + 2, (source.width - 1) / 2)};
    const auto chroma = [&](size_t at) { return source.plane[1][at] | source.plane[2][at] << 16; };
    uint32_t blended[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        blended[i] = 3 * chroma(near + columns[i]) + chroma(far + columns[i]);

    const uint8_t *luma = source.plane[0] + y * source.stride[0] + x;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        const uint32_t sums =
            3 * blended[1 + k / 2] + blended[k / 2 + k % 2 * 2] + fv_jfif_bias(&source, k, y) * 0x10001;
        quad[k] = packed(fv_jfif_to_rgb(luma[k], sums >> 4 & 255, sums >> 20));
    }
}

/* Converts four pixels of a stored row. `x` is a multiple of 4. */
DEVICE void convert_quad(const fv_pixels &source, unsigned x, unsigned y, uint32_t (&quad)[4])
{
    __builtin_assume(x < 1 << 30 && y < 1 << 30);
    if (source.format == FV_JFIF && source.half_width && source.width > 4)
        return convert_jfif_quad(source, x, y, quad);
#pragma unroll
    for (int k = 0; k < 4; k++)
        quad[k] = packed(fv_stored_pixel(&source, (size_t)x + k, y));
}

/* Calls f(source). The usual formats each get a copy of `f` in which the format is a constant. */
template <typename F>
DEVICE void with_known_format(fv_pixels source, F f)
{
    const auto as = [&](fv_pixel_format format, bool half_width = false, bool half_height = false) {
        source.format = format;
        source.half_width = half_width;
        source.half_height = half_height;
        f(source);
    };
    if (source.format == FV_JFIF && source.half_width && source.width > 4)
        source.half_height ? as(FV_JFIF, true, true) : as(FV_JFIF, true, false);
    else if (source.format == FV_JFIF && !source.half_width && !source.half_height)
        as(FV_JFIF);
    else if (source.format == FV_RGB)
        as(FV_RGB);
    else if (source.format == FV_NV12)
        as(FV_NV12);
    else if (source.format == FV_I420)
        as(FV_I420);
    else
        f(source);
}

#endif
