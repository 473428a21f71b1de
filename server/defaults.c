#include "server/defaults.h"

#include <string.h>

#include "base/cores.h"
#include "base/log.h"
#include "base/process.h"

enum {
    /* What the program takes beyond its memory plan: code, stacks, and on a GPU the driver's share. */
    CPU_PROGRAM_BYTES = 32 << 20,
    GPU_PROGRAM_BYTES = 256 << 20,
    LEAST_SHARE = 16, /* a default budget is never less than this fraction of the memory */
};

fv_config fv_with_server_defaults(fv_config given, int64_t most_connections)
{
    const int64_t memory = fv_host_memory();
    fv_config config = given;
    if (!config.queue_bytes)
        config.queue_bytes = FV_MIN(memory / 4, INT64_C(8) << 30);
    if (!config.shm_bytes)
        config.shm_bytes = config.queue_bytes;
    if (!config.io_threads)
        config.io_threads = FV_CLAMP(fv_usable_cores() / 4, 1, 8);
    config.max_request_bytes = FV_MIN(config.max_request_bytes, config.queue_bytes);
    config.max_connections =
        FV_MIN(config.max_connections, most_connections / (config.api ? 2 : 1)); /* for each port */
    return config;
}

static int64_t engine_host_bytes(const fovea_info *model)
{
    const fovea_memory_plan *plan = &model->memory;
    const bool on_cpu = !strcmp(model->options.device, "cpu");
    const uint64_t device = on_cpu ? plan->weights + plan->activations + plan->transfers : 0;
    return (int64_t)(device + plan->pinned + plan->decoding) +
           (on_cpu ? CPU_PROGRAM_BYTES : GPU_PROGRAM_BYTES);
}

/* The queue gets up to two thirds of what is spare, and shared memory the rest, since replies can do without
 * that. */
void fv_fit_budgets(fv_config *config, const fv_config *given, const fovea_info *model)
{
    const int64_t memory = fv_host_memory(), least = memory / LEAST_SHARE;
    int64_t spare = memory - engine_host_bytes(model) - config->cache_bytes;
    if (config->shm)
        spare -= given->shm_bytes;
    if (!given->queue_bytes)
        config->queue_bytes = FV_MIN(config->queue_bytes, FV_MAX(spare / 3 * 2, least));
    spare -= config->queue_bytes;
    if (config->shm && !given->shm_bytes) {
        config->shm_bytes = FV_MIN(config->queue_bytes, FV_MAX(spare, least));
        spare -= config->shm_bytes;
    }
    config->max_request_bytes = FV_MIN(config->max_request_bytes, config->queue_bytes);
    if (spare < 0)
        fv_log(FV_LOG_WARNING,
               "under load, the model and the budgets may take %.0f MB, but the process may use %.0f MB; "
               "lower decode_bytes, queue_bytes, shm_bytes or cache_bytes",
               (double)(memory - spare) / 1e6, (double)memory / 1e6);
}

int fv_server_worker_count(void)
{
    return FV_CLAMP(fv_usable_cores() / 2, 2, 8);
}
