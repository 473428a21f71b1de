/* Which shapes are timed. */
#ifndef FV_TOOLS_CHECK_BENCH_SHAPES_H
#define FV_TOOLS_CHECK_BENCH_SHAPES_H

#include "tools/check/bench.h"

/* Times the operation named `only`, or all if that is null, at the towers' shapes. */
void run_benchmarks(const bench *b, const char *only);

/* Times a whole block of a tower, in each format that the GPU takes. */
void race_kernel_sets(const bench *b);

#endif
