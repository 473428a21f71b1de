#include "server/defaults.h"

#include "base/cores.h"
#include "base/process.h"
#include "server/shm/regions.h"

fv_config fv_with_server_defaults(fv_config config)
{
    const int64_t memory = fv_host_memory(), files = fv_allow_open_files();
    if (!config.queue_bytes)
        config.queue_bytes = FV_MIN(memory / 4, INT64_C(8) << 30);
    if (!config.shm_bytes)
        config.shm_bytes = config.queue_bytes;
    if (!config.io_threads)
        config.io_threads = FV_CLAMP(fv_usable_cores() / 4, 1, 8);
    config.max_request_bytes = FV_MIN(config.max_request_bytes, config.queue_bytes);
    /* Connections leave descriptors for the regions, which take two each, and for everything else. */
    config.max_connections = FV_MIN(config.max_connections, FV_MAX(files / 2, files - 3 * FV_MAX_REGIONS));
    return config;
}

int fv_server_worker_count(void)
{
    return FV_CLAMP(fv_usable_cores() / 2, 2, 8);
}
