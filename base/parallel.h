/* A one-off parallel loop, on a pool of its own, for start-up work that may fail. */
#ifndef FV_BASE_PARALLEL_H
#define FV_BASE_PARALLEL_H

#include "base/error.h"

typedef fovea_status fv_fallible_fn(void *context, int index, fovea_error *err);

/* Like fv_pool_run, but starts nothing after a failure, and returns the first. `work` always gets an `err`.
 */
fovea_status fv_parallel_try(int threads, int count, fv_fallible_fn *work, void *context, fovea_error *err);

#endif
