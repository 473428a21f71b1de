/* The operations that normalise rows or move them. */
#ifndef FV_KERNELS_OPS_ROWS_H
#define FV_KERNELS_OPS_ROWS_H

#include "kernels/ops/matrix.h"

typedef enum fv_norm_kind { FV_NORM_NONE = 0, FV_NORM_LAYER, FV_NORM_RMS } fv_norm_kind;

typedef struct fv_norm {
    fv_norm_kind kind;
    float epsilon;
    const float *gain, *bias; /* one per column, and written by no operation but `copy`; bias may be null */
} fv_norm;

enum { FV_NO_ROW = -1 }; /* in a table of row numbers */

/* Row r of `out` is n = out.cols / in.cols rows of `in` side by side. Their numbers are the n entries of
 * `rows` from r * n on. FV_NO_ROW gives zeros. */
typedef struct fv_gather_args {
    fv_matrix in, out; /* they must not overlap */
    const int32_t *rows;
} fv_gather_args;

#endif
