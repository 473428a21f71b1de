/* A trial is one case of one check. It makes seeded inputs, computes what they should give, and puts them to
 * each target in turn. Trials run side by side, and take turns on the device:
 *
 *     while (next_target(t)) {
 *         ...upload, call, download...
 *         if (finish(t))
 *             ...compare...
 *     }
 *
 * Host memory lasts as long as the trial. Device memory, layers and segments last until `finish`. */
#ifndef FV_TOOLS_CHECK_TRIAL_H
#define FV_TOOLS_CHECK_TRIAL_H

#include <stdatomic.h>

#include "kernels/backend.h"

/* An open back end, and its score in the current check. */
typedef struct target {
    fv_backend *backend;
    fv_stream *stream;
    struct target *twin; /* on a CPU: the same kernels with another number of threads */
    uint8_t *arena;      /* optional device memory that saves calls of `alloc` */
    atomic_bool broken;  /* the device has reported an error, which it will never forget */
    int trials, failures;
    double worst; /* error, as a share of its bound */
} target;

enum { ARENA_BYTES = 256 << 20, MAX_TARGETS = 8 };

typedef enum effort { EFFORT_QUICK, EFFORT_CPU, EFFORT_GPU } effort;

typedef struct trial {
    int index;
    effort effort;
    bool timed;
    fv_dtype precision, activations;
    target *targets;
    int target_count;
    uint64_t random;
    char name[256];

    /* The current target. */
    target *target;
    const fv_backend_ops *ops;
    fv_backend *backend;
    fv_stream *stream;

    int cos_sin;
    bool failed, on_device;
    size_t arena_used;
    struct possession *host_memory, *device_things;
} trial;

_Noreturn void die(const char *format, ...) FV_PRINTF(1, 2);

/* ---- trial.c ---- */

void name_trial(trial *t, const char *format, ...) FV_PRINTF(2, 3);
bool next_target(trial *t);
void use_twin(trial *t); /* until the next target; between a `finish` and the next use of the device */
bool finish(trial *t);   /* waits for the device and lets go of it; false if anything has failed */
void end_trial(trial *t);
void fail(trial *t, const char *format, ...) FV_PRINTF(2, 3);
void note_error(trial *t, double share_of_bound);

void *host_alloc(trial *t, size_t bytes); /* not cleared */
void claim_device(trial *t);              /* what follows here does so itself */
void *device_alloc(trial *t, size_t bytes);
fv_segments *make_segments(trial *t, int heads, int max_rows, int max_spans);
/* Takes over a layer and reserves it. False, after `fail`, if that or its packing went wrong. */
bool adopt_layer(trial *t, fv_linear *layer, int max_rows, const fovea_error *packing);

/* ---- random.c ---- */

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

/* ---- buffer.c ---- */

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

/* ---- compare.c ---- */

/* The typical relative error of one rounding to `dtype`; for f32, that of a long sum. */
double rounding_error(fv_dtype dtype);

void expect_guards(trial *t, const buffer *got);
void expect_poison(trial *t, const buffer *got, const char *what);
/* Bounds the relative error of the whole, and more loosely that of each element. */
void expect_close(trial *t, const buffer *got, table expected, double bound, const char *what);
/* Row r must have the bytes of row (r + phase) % rows of `expected`. */
void expect_same(trial *t, const buffer *got, const buffer *expected, int phase, const char *what);

#endif
