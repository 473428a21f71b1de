/* An index's manifest.jsonl, as docs/indexing.md specifies it. Every later release must read it, so add
 * fields and change none. */
#ifndef FV_CLI_MANIFEST_H
#define FV_CLI_MANIFEST_H

#include <limits.h>
#include <stdio.h>

#include <jansson.h>

#include "clients/cli/request/files.h"

#define FV_MANIFEST_NAME "manifest.jsonl"
#define FV_MANIFEST_FORMAT "fovea-embeddings"
#define FV_SHARD_NAME "shard-%05d.npy"
enum { FV_MANIFEST_VERSION = 1 };

typedef struct fv_manifest_entry {
    char *path;
    bool failed, matched;
} fv_manifest_entry;

/* What an earlier run completed. Start from zero. */
typedef struct fv_manifest {
    json_t *header;
    fv_manifest_entry *entries;
    size_t count, capacity;
    int shards;
    off_t bytes; /* the length of the file's valid lines; a run that died may have left more */
} fv_manifest;

/* Reads the manifest, and checks it against the shards. The caller frees it, even after a failure. */
fovea_status fv_manifest_read(fv_manifest *manifest, const char *folder, FILE *file, fovea_error *err);
void fv_manifest_free(fv_manifest *manifest);

/* Removes from `files` those that have an entry, however their folder is spelt; `base` is where the entries'
 * relative paths start. Counts in *failed the removed ones that had failed. It consumes the entries, so call
 * it once. */
fovea_status fv_manifest_subtract(fv_manifest *manifest, const char *base, fv_files *files, size_t *failed,
                                  fovea_error *err);

/* JSON holds only Unicode, so a path in another encoding gets its exact bytes too, under NAME_hex. */
bool fv_manifest_set_path(json_t *object, const char *name, const char *path);
/* From malloc; null if it is missing. */
char *fv_manifest_get_path(const json_t *object, const char *name);

#endif
