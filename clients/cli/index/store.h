/* The folder that `embed` writes: .npy shards and a manifest.
 *
 * A shard is whole and durable before the manifest names it. So whenever the process dies, each complete
 * line of the manifest is true, and the next run goes on from there. One thread at a time. */
#ifndef FV_CLI_STORE_H
#define FV_CLI_STORE_H

#include "clients/cli/request/request_flags.h"

typedef struct fv_store fv_store;

typedef struct fv_store_options {
    const char *folder; /* borrowed, as are the rest */
    const fv_request_flags *request;
    const char *model, *fingerprint, *numerics;
    int64_t shard_files;
    bool retry_skipped; /* forget the files that failed in earlier runs */
} fv_store_options;

/* Fails unless `folder` is missing, empty or a store. Cheap, so that it can come before loading a model. */
fovea_status fv_store_check(const char *folder, fovea_error *err);

/* Creates a store, or takes one up again, and keeps other processes out. Fails with FOVEA_MISMATCH, changing
 * nothing, if its vectors are of another kind. Removes from `files` those that it has, and counts in *skipped
 * how many of them had failed. */
fovea_status fv_store_open(const fv_store_options *options, fv_files *files, size_t *skipped,
                           fv_store **store, fovea_error *err);

/* Fails with FOVEA_MISMATCH unless vectors with this fingerprint belong here. */
fovea_status fv_store_expect(const fv_store *store, const char *fingerprint, fovea_error *err);
/* Records a file's array, or its error. After a failure, here or in flushing, the store can only be closed.
 */
fovea_status fv_store_add(fv_store *store, const char *path, const fovea_array *item, fovea_error *err);
/* Ends the current shard, and makes all that was added durable. */
fovea_status fv_store_flush(fv_store *store, fovea_error *err);
/* Drops what was not flushed. Accepts null. */
void fv_store_close(fv_store *store);

#endif
