/* Judges downloaded results, and fails the trial if they are wrong. */
#ifndef FV_TOOLS_CHECK_COMPARE_H
#define FV_TOOLS_CHECK_COMPARE_H

#include "tools/check/buffer.h"

/* The typical relative error of one rounding to `dtype`; for f32, that of a long sum. */
double rounding_error(fv_dtype dtype);

void expect_guards(trial *t, const buffer *got);
void expect_poison(trial *t, const buffer *got, const char *what);
/* Bounds the relative error of the whole, and more loosely that of each element. */
void expect_close(trial *t, const buffer *got, table expected, double bound, const char *what);
/* Row r must have the bytes of row (r + phase) % rows of `expected`. */
void expect_same(trial *t, const buffer *got, const buffer *expected, int phase, const char *what);

#endif
