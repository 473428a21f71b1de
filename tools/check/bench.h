/* Times operations, with the kernel sets side by side. Each call prints a line for each shape. */
#ifndef FV_TOOLS_CHECK_BENCH_H
#define FV_TOOLS_CHECK_BENCH_H

#include "base/pool.h"
#include "tools/check/layers.h"
#include "tools/check/windows.h"

typedef struct bench {
    const trial *blank;
    fv_pool *pool;
    bool json;
    double *totals; /* optional: each target's times are added to its entry, in microseconds */
} bench;

typedef struct resize_case {
    const char *name;
    fv_pixel_format format;
    int orientation, width, height, to_width, to_height;
} resize_case;

void bench_attention(const bench *b, int heads, int head_dim, int images, int patches, bool uniform);
void bench_windows(const bench *b, const char *name, const window_case *c);
/* Up to three counts of `rows`, which rise and end with 0. */
void bench_layer(const bench *b, const char *tower, const char *layer, linear_case c, const int *rows);
void bench_resize(const bench *b, const resize_case *c);
void bench_nvfp4(const bench *b, int rows, int cols); /* beside a copy of the same tensor */

#endif
