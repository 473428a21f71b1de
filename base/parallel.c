#include "base/parallel.h"

#include <stdatomic.h>

#include "base/pool.h"

typedef struct loop {
    fv_fallible_fn *work;
    void *context;
    atomic_bool failed;
    fovea_error error; /* written by whoever set `failed` */
} loop;

static void try_one(void *context, int index, int worker)
{
    (void)worker;
    loop *l = context;
    if (atomic_load(&l->failed))
        return;
    fovea_error error = {0};
    error.status = l->work(l->context, index, &error);
    if (error.status != FOVEA_OK && !atomic_exchange(&l->failed, true))
        l->error = error;
}

fovea_status fv_parallel_try(int threads, int count, fv_fallible_fn *work, void *context, fovea_error *err)
{
    loop l = {.work = work, .context = context};
    fv_pool *pool = fv_pool_create(threads, &l.error);
    if (pool)
        fv_pool_run(pool, count, try_one, &l);
    fv_pool_destroy(pool);
    if (l.error.status != FOVEA_OK && err)
        *err = l.error;
    return l.error.status;
}
