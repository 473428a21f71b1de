/* Whether a file on disk is the one that the hub has. Every check reads the file itself. */
#ifndef FV_PIPELINE_HUB_VERIFY_H
#define FV_PIPELINE_HUB_VERIFY_H

#include "pipeline/hub/extract.h"

/* What a blob must hold. */
typedef struct fv_blob {
    fv_remote *remote;
    const fv_repository *into;
    const fv_remote_file *file;
    const fv_extract *extract; /* null for the whole file */
    const char *name, *link;   /* in blobs/, and in the snapshot */
} fv_blob;

static inline uint64_t fv_blob_bytes(const fv_blob *blob)
{
    return blob->extract ? blob->extract->bytes : blob->file->bytes;
}

/* Whether the file at `path` is whole as the JSON or the safetensors that `name` says it is. This is quick,
 * and needs no hub. So a tokenizer's vocabulary need only exist; its reader checks the rest. */
fovea_status fv_verify_format(const char *path, const char *name, fovea_error *err);

/* Checks a new download's size, its format, and its SHA-256 if the hub gives one. The hub gives none for an
 * extract, so this records the extract's own beside the blob. */
fovea_status fv_verify_new(const fv_blob *blob, const char *path, fovea_error *err);

/* Checks an earlier download likewise, an extract against its record. A small file has no SHA-256, and is
 * compared with the hub's. Fails only if the hub does. */
fovea_status fv_verify_old(const fv_blob *blob, const char *path, bool *intact, fovea_error *err);

#endif
