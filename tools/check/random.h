/* Seeded numbers, and tables of them. */
#ifndef FV_TOOLS_CHECK_RANDOM_H
#define FV_TOOLS_CHECK_RANDOM_H

#include "tools/check/trial.h"

/* Dense, in host memory. It may stand for a taller matrix, whose row r is its row r % rows. That is how
 * every element of a large result gets checked at the cost of a small reference. */
typedef struct table {
    float *data;
    int rows, cols;
} table;

enum { PERIOD = 37 }; /* rows of such a table: a prime, so that no tile size hides a misplaced row */

int random_int(trial *t, int low, int high); /* inclusive */
float random_normal(trial *t);
uint8_t *random_bytes(trial *t, size_t count);
float *random_floats(trial *t, size_t count, float mean, float deviation);
const int *random_order(trial *t, int count); /* a permutation */
#define PICK(t, array) ((array)[random_int(t, 0, (int)FV_COUNT(array) - 1)])

typedef enum texture_kind {
    PLAIN,
    OFF_CENTRE,
    OUTLIERS /* a few huge channels, as trained towers have */
} texture_kind;

table new_table(trial *t, int rows, int cols);
table random_table(trial *t, int rows, int cols, texture_kind texture); /* rounded to the activations' type */
void round_table(table values, fv_dtype dtype);
fv_matrix table_matrix(table values);

static inline float *table_row(table values, int row)
{
    return values.data + (size_t)(row % values.rows) * values.cols;
}

#endif
