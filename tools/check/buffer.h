/* A trial's device memory, with guard bytes that show reads and writes out of bounds. */
#ifndef FV_TOOLS_CHECK_BUFFER_H
#define FV_TOOLS_CHECK_BUFFER_H

#include "tools/check/random.h"

/* Rows of bytes, with guard bytes before, between and after them. */
typedef struct buffer {
    uint8_t *data;
    int rows;
    size_t row_bytes, stride, margin;
    uint8_t guard;
    fv_matrix matrix; /* if it is one */
} buffer;

enum {
    POISON = 0xff,      /* NaN in every type: fills outputs, and surrounds inputs */
    OUTPUT_GUARD = 0x3d /* a small number in every type, so that adding to it shows */
};

const void *upload(trial *t, const void *data, size_t bytes); /* read-only; null stays null */
buffer new_buffer(trial *t, int rows, size_t row_bytes, size_t stride, uint8_t guard);
/* Dense, and `offset` bytes past an aligned address. */
buffer offset_buffer(trial *t, int rows, size_t row_bytes, uint8_t guard, size_t offset);
buffer output_bytes(trial *t, size_t bytes);
buffer output_floats(trial *t, int rows, int cols); /* dense fp32, whatever the precision */
/* `padding` is in elements. These fill the matrix from `values`, or with poison if those have no data. */
buffer input_matrix(trial *t, table values, int rows, int padding);
buffer output_matrix(trial *t, table values, int rows, int padding);
void refill(trial *t, const buffer *b, table values, int rows);
void fill_rows(trial *t, const buffer *b, const void *dense, int period, int rows);
/* Copies in host memory, valid after `finish`. Only the first has the outer guards. */
buffer download(trial *t, const buffer *b);
buffer download_rows(trial *t, const buffer *b, int first, int rows);
buffer buffer_rows(buffer b, int first, int rows);

static inline table poison(int cols)
{
    return (table){.cols = cols};
}

#endif
