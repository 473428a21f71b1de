/* The Hugging Face cache on disk, as huggingface_hub lays it out:
 *
 *     models--ORG--NAME/refs/REVISION              holds a commit
 *                       snapshots/COMMIT/FILE      links to a blob
 *                       blobs/ETAG
 *                       .no_exist/COMMIT/FILE      says that the hub has no such file
 *     .locks/models--ORG--NAME/ETAG.lock
 *
 * Towers cut out of larger checkpoints would pass for broken models there, and converted weights for a
 * commit's own. Both lie in the same layout under assets/fovea/towers, in the folder that huggingface_hub
 * sets aside for other programs. There, the text side of a file that was cut has "text-" before the names of
 * its link and its blob.
 */
#ifndef FV_PIPELINE_HUB_CACHE_H
#define FV_PIPELINE_HUB_CACHE_H

#include <limits.h>

#include "base/error.h"

enum { FV_COMMIT_SIZE = 41, FV_HUB_NAME_SIZE = 200 };

/* Every component of a path is bounded, so that the whole fits. */
typedef struct fv_path {
    char text[PATH_MAX];
} fv_path;

fv_path fv_path_of(const char *format, ...) FV_PRINTF(1, 2);

typedef struct fv_repository {
    char name[FV_HUB_NAME_SIZE], revision[FV_HUB_NAME_SIZE];
    fv_path folder, locks, token_file;
} fv_repository;

/* Null if the variable is unset or empty. */
const char *fv_variable(const char *name);

/* Whether text from a user or a hub can be used unchanged as one component of a path and of a URL. */
bool fv_is_safe_name(const char *name);
bool fv_has_suffix(const char *name, const char *suffix);
bool fv_is_hex(const char *text, size_t digits);

typedef enum fv_hub_cache { FV_HUB_CACHE, FV_TOWER_CACHE } fv_hub_cache;

/* `model` is ORG/NAME or ORG/NAME@REVISION. Touches no file. */
fovea_status fv_repository_locate(const char *model, fv_hub_cache which, fv_repository *repository,
                                  fovea_error *err);

/* False if the cache does not know the revision. */
bool fv_cached_commit(const fv_repository *repository, char commit[FV_COMMIT_SIZE]);
fovea_status fv_remember_commit(const fv_repository *repository, const char *commit, fovea_error *err);

fv_path fv_snapshot_path(const fv_repository *repository, const char *commit);
fv_path fv_blob_path(const fv_repository *repository, const char *etag);
/* Links `file`, which may lie one folder down in a snapshot, to a blob. */
fovea_status fv_link_blob(const fv_repository *repository, const char *commit, const char *file,
                          const char *etag, fovea_error *err);

bool fv_is_known_absent(const fv_repository *repository, const char *commit, const char *file);
/* In a cache that cannot be written, the hub is simply asked again next time. */
void fv_remember_absent(const fv_repository *repository, const char *commit, const char *file);

/* Random, because processes in different containers or on different hosts have equal ids. */
fv_path fv_unique_name(void);
/* Replaces a file of the repository in one step. */
fovea_status fv_write_text(const fv_repository *repository, const char *path, const char *text,
                           fovea_error *err);
/* Creates the folders above `path`. */
fovea_status fv_make_parents(const char *path, fovea_error *err);
/* Fails with the reason in errno. */
fovea_status fv_fail_file(const char *verb, const char *path, fovea_error *err);
/* The file's first line, without surrounding space; false if there is none. */
bool fv_read_line(const char *path, char *line, size_t size);

#endif
