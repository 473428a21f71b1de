/* The matrices of activations that operations read and write. */
#ifndef FV_KERNELS_OPS_MATRIX_H
#define FV_KERNELS_OPS_MATRIX_H

#include "base/dtype.h"

enum { FV_COLUMN_MULTIPLE = 8 }; /* every matrix's `cols` and `stride` are multiples of this */

/* Row-major and 16-byte aligned. Strides that are multiples of 64 are fastest. */
typedef struct fv_matrix {
    void *data;
    fv_dtype dtype; /* the back end's `activations` type */
    int rows, cols;
    size_t stride; /* elements */
} fv_matrix;

/* A view of `count` rows of `m`, from row `first` on. */
FV_INLINE fv_matrix fv_matrix_rows(fv_matrix m, int first, int count)
{
    m.data = (char *)m.data + (size_t)first * m.stride * fv_dtype_size(m.dtype);
    m.rows = count;
    return m;
}

#endif
