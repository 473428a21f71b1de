/* A parallel loop for work that lasts from microseconds to seconds. */
#ifndef FV_BASE_POOL_H
#define FV_BASE_POOL_H

#include "base/cores.h"
#include "base/error.h"

FV_BEGIN_C

typedef struct fv_pool fv_pool;

/* `worker` is below the pool's thread count, and no two running tasks share one: it can index scratch. */
typedef void fv_pool_fn(void *context, int index, int worker);

/* The caller of fv_pool_run counts as one of the `threads`. 0 means fv_usable_cores(). */
fv_pool *fv_pool_create(int threads, fovea_error *err);
void fv_pool_destroy(fv_pool *pool);
int fv_pool_threads(const fv_pool *pool);

/* Runs tasks 0 to count - 1, starting them in order, and returns when all have ended. Callers on different
 * threads take turns. A task must not call into its own pool. */
void fv_pool_run(fv_pool *pool, int count, fv_pool_fn *task, void *context);

FV_END_C
#endif
