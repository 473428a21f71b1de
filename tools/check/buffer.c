#include "tools/check/buffer.h"

#include <string.h>

enum { MARGIN = 1024 };

const void *upload(trial *t, const void *data, size_t bytes)
{
    claim_device(t);
    if (!data || t->backend->host_memory) /* in place, a sanitizer sees any read past the end */
        return data;
    void *copy = device_alloc(t, FV_MAX(bytes, 1));
    t->ops->copy(t->stream, copy, data, bytes);
    return copy;
}

static buffer guarded_buffer(trial *t, int rows, size_t row_bytes, size_t stride, uint8_t guard,
                             size_t offset)
{
    const size_t margin = MARGIN + offset, bytes = rows * stride;
    uint8_t *memory = device_alloc(t, bytes + 2 * margin);
    const uint8_t *guards = memset(host_alloc(t, margin), guard, margin);
    t->ops->copy(t->stream, memory, guards, margin);
    t->ops->copy(t->stream, memory + margin + bytes, guards, margin);
    return (buffer){memory + margin, rows, row_bytes, stride, margin, guard, {0}};
}

buffer new_buffer(trial *t, int rows, size_t row_bytes, size_t stride, uint8_t guard)
{
    /* Where the stride is awkward, so is the address: 16 bytes is all that the interface promises. For
     * timing it is aligned, as a tower's and PyTorch's are. */
    return guarded_buffer(t, rows, row_bytes, stride, guard, stride % 128 && !t->timed ? 16 : 0);
}

buffer offset_buffer(trial *t, int rows, size_t row_bytes, uint8_t guard, size_t offset)
{
    return guarded_buffer(t, rows, row_bytes, row_bytes, guard, offset);
}

/* Uploads one period, and doubles it on the device. */
void fill_rows(trial *t, const buffer *b, const void *dense, int period, int rows)
{
    period = FV_MIN(period, rows);
    uint8_t *staged = host_alloc(t, period * b->stride);
    for (int row = 0; row < period; row++) {
        uint8_t *to = staged + row * b->stride;
        if (dense)
            memcpy(to, (const uint8_t *)dense + row * b->row_bytes, b->row_bytes);
        else
            memset(to, POISON, b->row_bytes);
        memset(to + b->row_bytes, b->guard, b->stride - b->row_bytes);
    }
    t->ops->copy(t->stream, b->data, staged, period * b->stride);
    for (int done = period; done < rows; done *= 2)
        t->ops->copy(t->stream, b->data + done * b->stride, b->data, FV_MIN(done, rows - done) * b->stride);
}

void refill(trial *t, const buffer *b, table values, int rows)
{
    void *typed = NULL;
    if (values.data) {
        typed = host_alloc(t, values.rows * b->row_bytes);
        fv_from_floats(typed, b->matrix.dtype, values.data, (size_t)values.rows * values.cols);
    }
    fill_rows(t, b, typed, typed ? values.rows : PERIOD, rows);
}

buffer output_bytes(trial *t, size_t bytes)
{
    const buffer b = new_buffer(t, 1, bytes, bytes, OUTPUT_GUARD);
    fill_rows(t, &b, NULL, 1, 1);
    return b;
}

buffer output_floats(trial *t, int rows, int cols)
{
    buffer b = new_buffer(t, rows, cols * sizeof(float), cols * sizeof(float), OUTPUT_GUARD);
    b.matrix = (fv_matrix){.dtype = FV_F32, .cols = cols};
    fill_rows(t, &b, NULL, 1, rows);
    return b;
}

static buffer new_matrix(trial *t, table values, int rows, int padding, uint8_t guard)
{
    const size_t size = fv_dtype_size(t->activations), stride = (size_t)values.cols + padding;
    buffer b = new_buffer(t, rows, values.cols * size, stride * size, guard);
    b.matrix = (fv_matrix){b.data, t->activations, rows, values.cols, stride};
    refill(t, &b, values, rows);
    return b;
}

buffer input_matrix(trial *t, table values, int rows, int padding)
{
    return new_matrix(t, values, rows, padding, POISON);
}

buffer output_matrix(trial *t, table values, int rows, int padding)
{
    return new_matrix(t, values, rows, padding, OUTPUT_GUARD);
}

buffer buffer_rows(buffer b, int first, int rows)
{
    b.data += first * b.stride;
    b.rows = rows;
    b.margin = 0;
    return b;
}

buffer download(trial *t, const buffer *b)
{
    const size_t bytes = b->rows * b->stride + 2 * b->margin;
    uint8_t *memory = host_alloc(t, bytes);
    t->ops->copy(t->stream, memory, b->data - b->margin, bytes);
    buffer copy = *b;
    copy.data = memory + b->margin;
    return copy;
}

buffer download_rows(trial *t, const buffer *b, int first, int rows)
{
    const buffer slice = buffer_rows(*b, first, rows);
    return download(t, &slice);
}
