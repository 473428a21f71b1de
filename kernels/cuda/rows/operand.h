/* A matrix described in bytes, for the code that also handles quantized rows. */
#ifndef FV_KERNELS_CUDA_ROWS_OPERAND_H
#define FV_KERNELS_CUDA_ROWS_OPERAND_H

#include "kernels/backend.h"

/* Rows of the back end's type, or of E4M3 or INT8 with a scale each. */
typedef struct fv_operand {
    void *data;
    int rows;
    size_t row_bytes;
    size_t pitch;            /* bytes from one row to the next */
    float *scales;           /* null unless quantized */
    fv_weight_format format; /* never FV_WEIGHTS_NVFP4 */
} fv_operand;

FV_INLINE fv_operand fv_operand_of(const fv_matrix *m)
{
    const size_t size = fv_dtype_size(m->dtype);
    const fv_operand operand = {m->data,          m->rows, (size_t)m->cols * size,
                                m->stride * size, NULL,    FV_WEIGHTS_FLOAT};
    return operand;
}

#endif
