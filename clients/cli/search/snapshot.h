/* An index as it was at one moment, whatever a run does to it afterwards. It takes no lock, but holds the
 * files open. Its rows are numbered through all the shards, and include any that no line names. */
#ifndef FV_CLI_SNAPSHOT_H
#define FV_CLI_SNAPSHOT_H

#include "clients/cli/search/lines.h"
#include "clients/cli/store/shard.h"

typedef struct fv_snapshot_shard {
    fv_shard shard;
    int64_t first_row, rows;
} fv_snapshot_shard;

typedef struct fv_snapshot {
    const char *folder;
    json_t *header;
    char *directory;
    fv_lines lines; /* the opening thread's */

    const char *dtype;
    int64_t columns, rows;
    size_t row_bytes;
    fv_snapshot_shard *shards;
    size_t shard_count;
    bool damaged; /* so some files cannot be found */
} fv_snapshot;

/* Close it even after a failure. */
fovea_status fv_snapshot_open(fv_snapshot *snapshot, const char *folder, fovea_error *err);
void fv_snapshot_close(fv_snapshot *snapshot);

/* The rest may be called from any thread. */

fv_lines fv_snapshot_lines(const fv_snapshot *snapshot);
fovea_status fv_snapshot_read(const fv_snapshot *snapshot, int64_t first, int64_t count, void *rows,
                              fovea_error *err);

/* A row, by the offset of its file's line and its place among that file's rows. */
typedef struct fv_row_owner {
    off_t line;
    int row;
} fv_row_owner;

/* False if no line names the row. */
bool fv_snapshot_owner(const fv_snapshot *snapshot, fv_lines *lines, int64_t row, fv_row_owner *owner);

#endif
