/* The folder that `index` and `embed` write: .npy shards and a manifest.
 *
 * A shard is whole and durable before the manifest names it, and a file's old line goes in the same step in
 * which its new one comes. So whenever the process dies, each complete line of the manifest is true, no file
 * has two, and the next run goes on from there. One thread at a time.
 *
 *     fv_store_open, fv_store_adopt      these only read
 *     fv_store_begin
 *     fv_store_add, fv_store_commit      after a failure of these, the store can only be closed
 *     fv_store_finish */
#ifndef FV_CLI_STORE_H
#define FV_CLI_STORE_H

#include "clients/cli/store/manifest.h"
#include "clients/cli/store/shard.h"

typedef struct fv_store {
    fv_manifest manifest; /* whose handle holds the lock */
    uint32_t header_crc;
    size_t lost; /* records whose rows were found damaged */

    fv_new_shard shard;
    int64_t shard_files, waiting; /* the most files in a shard; those added since the last commit */
} fv_store;

/* `folder` must be missing, empty or a store. Keeps other writers out of it, and reads its manifest. Close
 * the store even after a failure. */
fovea_status fv_store_open(fv_store *store, const char *folder, bool passes_over, fovea_error *err);
/* Says what kind of vectors will come, and checks the rows; see fv_check_rows. Fails with FOVEA_MISMATCH if
 * the store holds another kind. */
fovea_status fv_store_adopt(fv_store *store, json_t *header, bool thorough, fovea_error *err);
/* Creates the store if it is new. */
fovea_status fv_store_begin(fv_store *store, int64_t shard_files, fovea_error *err);

/* Fails with FOVEA_MISMATCH unless vectors with this fingerprint belong here. */
fovea_status fv_store_expect(const fv_store *store, const char *fingerprint, fovea_error *err);
/* As fv_shard_read. */
fovea_status fv_store_read(const fv_store *store, const fv_record *record, void **rows, fovea_error *err);
/* Takes over what `record` points to, and puts it in the place of `replaced`, which may be null. If it is
 * FV_EMBEDDED, it describes `rows` by their count, columns and bytes. Commits when a shard is full. */
fovea_status fv_store_add(fv_store *store, fv_record *record, const void *rows, fv_record *replaced,
                          fovea_error *err);
/* Ends the current shard, and makes all changes durable. */
fovea_status fv_store_commit(fv_store *store, fovea_error *err);
/* Commits, and removes the rows that no line names. */
fovea_status fv_store_finish(fv_store *store, fovea_error *err);
/* Drops what was not committed. */
void fv_store_close(fv_store *store);

#endif
