/* Writes a NumPy .npy file, version 1.0, a few rows at a time. It appears under its name only once whole.
 * Reads the header of one. */
#ifndef FV_CLI_NPY_H
#define FV_CLI_NPY_H

#include "base/error.h"

#define FV_PARTIAL_SUFFIX ".partial"

typedef struct fv_npy fv_npy;

fovea_status fv_npy_create(const char *path, fv_npy **npy, fovea_error *err);
fovea_status fv_npy_append(fv_npy *npy, const void *data, size_t bytes, fovea_error *err);
/* Makes the file durable. `dtype` and `shape` are a reply's, whose bytes are kept as they are: bf16 shows as
 * uint16, binary as packed uint8, and a row of int8 or fp8 as a record of `values` and `scale`. */
fovea_status fv_npy_commit(fv_npy *npy, const char *dtype, int rank, const int64_t *shape, fovea_error *err);
/* Removes the file unless it was committed. Accepts null. */
void fv_npy_close(fv_npy *npy);

enum { FV_NPY_HEADER_BYTES = 192 }; /* room for any shape, so that the header can be written last */

enum { FV_NPY_MAX_COLUMNS = 1 << 24 };

typedef struct fv_npy_matrix {
    int64_t offset, rows, columns; /* of binary, eight columns for each byte */
} fv_npy_matrix;

/* Reads a header, written here or by NumPy. False unless it is that of a matrix of `dtype`. */
bool fv_npy_read_header(int file, const char *dtype, fv_npy_matrix *matrix);

#endif
