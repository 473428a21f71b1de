/* Holds a manifest that was just read against its shards. */
#ifndef FV_CLI_CHECK_H
#define FV_CLI_CHECK_H

#include "clients/cli/store/manifest.h"

typedef struct fv_check_result {
    size_t proven, lost; /* records whose rows passed their CRC; those whose rows are damaged */
} fv_check_result;

/* Finds each record's rows, and drops the records whose rows are damaged, in memory alone. Unless `thorough`,
 * it reads only shards that do not fit their lines, or that were touched after the manifest was written. */
fovea_status fv_check_rows(fv_manifest *manifest, bool thorough, fv_check_result *result, fovea_error *err);

/* Of the records from `first`, which has rows: the index after the last of those in its shard. */
size_t fv_end_of_shard(const fv_manifest *manifest, size_t first);
/* How many rows those name, or -1 unless they follow each other from row 0. */
int64_t fv_rows_named(const fv_manifest *manifest, size_t first, size_t end);

#endif
