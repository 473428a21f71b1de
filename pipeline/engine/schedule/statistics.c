/* What an engine tells of itself while it runs. */
#include "pipeline/engine/engine.h"

int64_t fovea_queued_patches(fovea_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    const int64_t patches = engine->queued_patches;
    pthread_mutex_unlock(&engine->lock);
    return patches;
}

fovea_status fovea_health(fovea_engine *engine, fovea_error *err)
{
    pthread_mutex_lock(&engine->lock);
    const fovea_status status = engine->failure.status;
    if (status && err)
        *err = engine->failure;
    pthread_mutex_unlock(&engine->lock);
    return status;
}

fovea_stats fv_statistics(fovea_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    fovea_stats stats = engine->totals;
    stats.jobs = engine->jobs;
    stats.queued_patches = engine->queued_patches;
    const fv_lane *lane;
    LIST_FOREACH (lane, &engine->lanes, link)
        stats.waiting_segments += lane->waiting.count;
    stats.decoding_segments = engine->decoding[false] + engine->decoding[true];
    stats.decoded_segments = engine->decoded.count;
    stats.batches_in_flight = (int64_t)(engine->filled - engine->completed);
    stats.decoding_bytes = fv_budget_reserved(&engine->budget);
    pthread_mutex_unlock(&engine->lock);
    return stats;
}
