/* The operations that turn pixels into a tower's input: resize, patchify and positions. */
#ifndef FV_KERNELS_OPS_PIXELS_H
#define FV_KERNELS_OPS_PIXELS_H

#include "kernels/ops/matrix.h"
#include "kernels/pixels.h"

/* Resampling along one axis: output i is the sum over k < width of weights[i * width + k] times input
 * first[i] + k. All of those inputs exist, and short filters are padded with zero weights. `first` never
 * decreases. */
typedef struct fv_taps {
    int count, width;
    const int32_t *first;
    const void *weights; /* int16_t for 8-bit pixels, otherwise float */
    int shift;           /* int16_t: clamp((sum + (1 << (shift - 1))) >> shift) */
} fv_taps;

/* Resamples the upright picture horizontally, rounds to 8 bits, and then resamples vertically. The taps
 * express any crop. The jobs of one call agree on `floats`.
 *
 * Floats are resampled in stored order instead: down the stored columns, and then along the rows. Each sum
 * starts at its first stored sample, and adds products that are already rounded. So with floats too, every
 * back end gives the same bits, and a result does not depend on whether the host or the device resized. */
typedef struct fv_resize_job {
    fv_pixels source;
    fv_taps x, y;
    uint8_t *scratch; /* the picture between the passes; unused where `host_memory` is set */
    uint8_t *out;     /* dense RGB, x.count by y.count */
    bool floats; /* the taps' weights, `scratch` and `out` are floats, and nothing is rounded or clamped */
} fv_resize_job;

/* The part of the upright picture that a resize depends on. It reads the taps. */
FV_INLINE fv_rectangle fv_resize_reach(const fv_resize_job *job)
{
    const fv_taps *x = &job->x, *y = &job->y;
    const fv_rectangle reach = {x->first[0], y->first[0], x->first[x->count - 1] + x->width - x->first[0],
                                y->first[y->count - 1] + y->width - y->first[0]};
    return reach;
}

/* A job's taps for one axis of the stored picture. Outputs are still numbered as in the upright result. */
typedef struct fv_stored_axis {
    const fv_taps *taps;
    int length; /* of the source */
    bool mirrored;
    ptrdiff_t step; /* samples of the result, from one output to the next */
} fv_stored_axis;

FV_INLINE fv_stored_axis fv_axis_along(const fv_resize_job *job)
{
    const int o = job->source.orientation;
    const fv_stored_axis axis = {o >= 5 ? &job->y : &job->x, job->source.width,
                                 o == 2 || o == 3 || o == 7 || o == 8,
                                 (ptrdiff_t)3 * (o >= 5 ? job->x.count : 1)};
    return axis;
}

FV_INLINE fv_stored_axis fv_axis_down(const fv_resize_job *job)
{
    const int o = job->source.orientation;
    const fv_stored_axis axis = {o >= 5 ? &job->x : &job->y, job->source.height,
                                 o == 3 || o == 4 || o == 6 || o == 7,
                                 (ptrdiff_t)3 * (o >= 5 ? 1 : job->x.count)};
    return axis;
}

FV_INLINE int fv_first_stored(const fv_stored_axis *axis, int output)
{
    const int first = axis->taps->first[output];
    return axis->mirrored ? axis->length - first - axis->taps->width : first;
}

/* The weight of stored input fv_first_stored + k. */
FV_INLINE float fv_stored_weight(const fv_stored_axis *axis, int output, int k)
{
    const int width = axis->taps->width;
    const float *weights = (const float *)axis->taps->weights + (size_t)output * width;
    return weights[axis->mirrored ? width - 1 - k : k];
}

enum { FV_MAX_TEMPORAL = 2 };

/* A segment's rows are `prefix` special tokens, then its patches: blocks of merge x merge in raster order,
 * and raster order within each block. */
typedef struct fv_patch_order {
    int prefix, merge;
} fv_patch_order;

typedef struct fv_grid {
    int first_row;     /* of the segment, in the batch */
    int width, height; /* in patches; multiples of `merge` */
} fv_grid;

/* The grid position of a segment's patch number `index`, the prefix not counted. */
FV_INLINE void fv_patch_position(int index, int grid_width, int merge, int *x, int *y)
{
    const int block = index / (merge * merge), within = index % (merge * merge), across = grid_width / merge;
    *x = block % across * merge + within % merge;
    *y = block / across * merge + within / merge;
}

typedef struct fv_patchify_job {
    fv_grid grid;
    const uint8_t *frames[FV_MAX_TEMPORAL]; /* dense RGB, exactly covered by the grid; may be the same */
} fv_patchify_job;

/* A patch's row is (pixel - mean) / deviation in the order channel, time, y, x. Prefix rows and padding
 * columns become zero. */
typedef struct fv_patchify_args {
    fv_matrix out;
    fv_patch_order order;
    int patch, temporal;
    float mean[3], deviation[3]; /* on the scale of 0 to 255 */
    bool floats;                 /* the frames hold floats, on the same scale */
} fv_patchify_args;

typedef struct fv_position_job {
    fv_grid grid;
    fv_taps x, y; /* from the table to the grid */
} fv_position_job;

/* Writes each row's position embedding and, on request, its RoPE cosines and sines. */
typedef struct fv_position_args {
    fv_matrix out;
    fv_patch_order order;
    const float *prefix_rows; /* [prefix][out.cols], copied */
    const float *table;       /* [height][table_width][out.cols], resampled; null for zeros */
    int table_width;
    /* Optional: fills the `cos_sin` of fv_rope. A patch's head_dim / 2 angles are y, then x, times each of
     * the head_dim / 4 frequencies, multiplied in fp32. A prefix row's are zero. */
    float *cos_sin;
    const float *frequencies;
    int head_dim;
    bool centred; /* y and x are not a patch's indexes but its centre, 2 (index + 0.5) / count - 1 */
} fv_position_args;

#endif
