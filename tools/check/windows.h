/* Windows with their inputs, for the checks and the benchmarks. */
#ifndef FV_TOOLS_CHECK_WINDOWS_H
#define FV_TOOLS_CHECK_WINDOWS_H

#include "tools/check/buffer.h"

typedef enum window_layout {
    PACKED, /* a tower's: a row holds Q, K and V of every head */
    PLANAR, /* PyTorch's: three arrays of [heads][rows][head_dim] */
} window_layout;

typedef enum slot_pattern {
    IN_ORDER, /* no table */
    SHIFTED,  /* Swin's: rolled grids with their mask groups, padded where they do not divide */
    RAGGED,   /* Qwen2.5-VL's: some windows are short */
    SCATTERED /* holes, padding and mask groups anywhere, and rows in no window */
} slot_pattern;

typedef struct window_case {
    int size, count, heads, head_dim;
    int bias_heads; /* 0 for no bias */
    window_layout layout;
    slot_pattern pattern;
    int side, grid; /* SHIFTED: the sides of a window and of a picture. `count` covers whole pictures. */
} window_case;

typedef struct window_data {
    window_case c;
    int rows;
    fv_window_args args; /* in host memory, without its four arrays */
} window_data;

window_data make_windows(trial *t, const window_case *c); /* also names the trial */
/* The shape of the output as a matrix. The input has three times the columns, or if PLANAR the rows. */
int window_matrix_rows(const window_data *data);
int window_matrix_cols(const window_data *data);
void attach_windows(const window_data *data, fv_window_args *args, fv_matrix qkv, fv_matrix out);
/* With the tables on the device, and `values` as the input. */
fv_window_args upload_windows(trial *t, const window_data *data, table values, int padding,
                              const buffer *out);

#endif
