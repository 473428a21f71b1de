/* Embeds a list of files into a store, several requests at a time, in order and in bounded memory. */
#ifndef FV_CLI_INDEXER_H
#define FV_CLI_INDEXER_H

#include "clients/cli/index/store.h"
#include "clients/cli/request/embedder.h"

enum { FV_INDEXER_MAX_CONCURRENCY = 64 };

typedef struct fv_index_plan {
    const fv_provider *provider;
    fv_files *files;        /* those that an earlier run did are removed from the list */
    fv_store_options store; /* but for what the model says of itself */
    int concurrency;
} fv_index_plan;

/* A bad file is logged, recorded and counted in *skipped, as are those of earlier runs. Any other failure, or
 * Ctrl-C, stops the run and keeps what was done. */
fovea_status fv_index(const fv_index_plan *plan, size_t *skipped, fovea_error *err);

#endif
