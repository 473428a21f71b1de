/* An index's header and records, in memory and in its files.
 *
 * The manifest only ever grows by lines at its end, or is replaced whole. Its lines are in the order of their
 * rows, which a search relies on. */
#ifndef FV_CLI_MANIFEST_H
#define FV_CLI_MANIFEST_H

#include "clients/cli/output/npy.h"
#include "clients/cli/store/header.h"
#include "clients/cli/store/record.h"

#define FV_PASSED_OVER_NAME "passed-over.jsonl"

typedef struct fv_manifest {
    const char *folder;
    int handle;       /* of the folder */
    bool passes_over; /* records of files that are no media go to a file of their own */

    json_t *header; /* null if there is no manifest yet, or its first line is damaged */
    fv_record **at; /* a record never moves */
    size_t count;
    int64_t written_ns; /* when the manifest last was, or 0 */

    size_t committed; /* how many of the records the files have seen */
    bool outdated;    /* one of those has changed since */
} fv_manifest;

/* Reads what is sound, if there is a manifest, and says on standard error what is not. */
fovea_status fv_manifest_read(fv_manifest *manifest, fovea_error *err);
void fv_manifest_free(fv_manifest *manifest);

/* Takes over what `record` points to, even on failure. Returns the manifest's own, or null. */
fv_record *fv_manifest_add(fv_manifest *manifest, fv_record *record);
void fv_manifest_drop(fv_manifest *manifest, fv_record *record);

static inline bool fv_record_has_rows(const fv_record *record)
{
    return record->kind == FV_EMBEDDED && !record->dropped;
}

/* Brings the files up to date, durably. */
fovea_status fv_manifest_commit(fv_manifest *manifest, fovea_error *err);
/* Replaces the files. Records of shard `late` and beyond, wherever they are in memory, come last. */
fovea_status fv_manifest_replace(fv_manifest *manifest, int late, fovea_error *err);

/* For a failure to write in the folder, which errno explains. */
fovea_status fv_manifest_failure(const fv_manifest *manifest, fovea_error *err);

#endif
