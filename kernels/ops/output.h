/* The operation that turns a tower's result into the bytes of a reply. */
#ifndef FV_KERNELS_OPS_OUTPUT_H
#define FV_KERNELS_OPS_OUTPUT_H

#include "kernels/ops/matrix.h"

typedef enum fv_encoding {
    FV_ENCODE_FLOATS,
    /* A row is a byte for each value, followed by its scale as a float. The scale is the row's largest
     * magnitude divided by 127 for INT8, or by 448 for E4M3. Each byte is value / scale, rounded to nearest
     * even. For a row of zeros, the bytes and the scale are all zero.
     */
    FV_ENCODE_INT8,
    FV_ENCODE_E4M3,
    FV_ENCODE_SIGNS, /* a bit for each value, set if it is positive; most significant bit first */
} fv_encoding;

FV_INLINE size_t fv_encoded_row_bytes(fv_encoding encoding, fv_dtype dtype, int cols)
{
    return encoding == FV_ENCODE_FLOATS  ? (size_t)cols * fv_dtype_size(dtype)
           : encoding == FV_ENCODE_SIGNS ? (size_t)cols / 8
                                         : (size_t)cols + sizeof(float);
}

typedef struct fv_output_job {
    fv_matrix in;
    bool mean;           /* average the rows into one */
    bool normalize;      /* then divide each row by its length, or by 1e-12 if that is more */
    fv_dtype dtype;      /* of FV_ENCODE_FLOATS */
    void *out;           /* dense; aligned to 16 bytes for floats, to 4 with scales */
    int32_t *not_finite; /* set to 1 if a value is, or becomes, a NaN or an infinity; else left as it is */
    fv_encoding encoding;
} fv_output_job;

#endif
