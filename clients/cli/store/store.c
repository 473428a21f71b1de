#include "clients/cli/store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/choice.h"
#include "base/log.h"
#include "clients/cli/store/check.h"
#include "clients/cli/store/compact.h"

enum { SHARD_BYTES = 256 << 20 };

/* ---- Opening ---- */

static fovea_status refuse_rival(const fv_manifest *manifest, fovea_error *err)
{
    return fv_fail(err, FOVEA_BUSY, "another fovea is writing to %s", manifest->folder);
}

static fovea_status lock(fv_manifest *manifest, fovea_error *err)
{
    manifest->handle = open(manifest->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (manifest->handle < 0)
        return fv_manifest_failure(manifest, err);
    if (flock(manifest->handle, LOCK_EX | LOCK_NB) &&
        errno == EWOULDBLOCK) /* some file systems have no locks */
        return refuse_rival(manifest, err);
    return FOVEA_OK;
}

static bool is_unused(const char *folder)
{
    DIR *listing = opendir(folder);
    bool unused = listing;
    for (const struct dirent *entry; unused && (entry = readdir(listing));)
        unused = fv_choice_index(".|..|lost+found|" FV_MANIFEST_NAME FV_PARTIAL_SUFFIX, entry->d_name) >= 0;
    if (listing)
        closedir(listing);
    return unused;
}

fovea_status fv_store_open(fv_store *store, const char *folder, bool passes_over, fovea_error *err)
{
    *store = (fv_store){.manifest = {folder, .handle = -1, .passes_over = passes_over}};
    if (strlen(folder) + FV_SHARD_NAME_SIZE >= PATH_MAX)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--out is too long for a path");
    if (access(folder, F_OK) && errno == ENOENT)
        return FOVEA_OK;
    FV_TRY(lock(&store->manifest, err));
    FV_TRY(fv_manifest_read(&store->manifest, err));
    if (!store->manifest.written_ns && !is_unused(folder))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s is not empty, and holds no index: give --out another folder", folder);
    return FOVEA_OK;
}

fovea_status fv_store_adopt(fv_store *store, json_t *header, bool thorough, fovea_error *err)
{
    fv_manifest *manifest = &store->manifest;
    const bool headless = manifest->written_ns && !manifest->header;
    if (!manifest->header) {
        manifest->header = json_incref(header);
        manifest->outdated = true;
    }
    FV_TRY(fv_header_compare(manifest->header, header, manifest->folder, err));
    store->header_crc = fv_header_crc(manifest->header);
    store->shard = (fv_new_shard){manifest->folder, .dtype = fv_header_text(manifest->header, "dtype")};
    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->at[i]->kind == FV_EMBEDDED)
            store->shard.number = FV_MAX(store->shard.number, manifest->at[i]->shard + 1);

    fv_check_result result;
    /* What damaged the manifest also gave it a new time, behind which damage to a shard could hide. */
    FV_TRY(fv_check_rows(manifest, thorough || manifest->outdated, &result, err));
    store->lost = result.lost;
    if (headless && !result.proven)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s/" FV_MANIFEST_NAME
                       " is not fovea's, or its first line is damaged and the rows are not "
                       "those of this model and these options: nothing was changed",
                       manifest->folder);
    if (headless)
        fv_log(FV_LOG_WARNING,
               "the first line of %s/" FV_MANIFEST_NAME " is damaged, and will be written anew",
               manifest->folder);
    return FOVEA_OK;
}

static fovea_status create_folder(fv_manifest *manifest, fovea_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", manifest->folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777); /* open reports any failure that matters */
        *slash = '/';
    }
    FV_TRY(lock(manifest, err));
    return is_unused(manifest->folder) ? FOVEA_OK : refuse_rival(manifest, err);
}

fovea_status fv_store_begin(fv_store *store, int64_t shard_files, fovea_error *err)
{
    store->shard_files = shard_files;
    if (store->manifest.handle < 0)
        FV_TRY(create_folder(&store->manifest, err));
    return fv_store_commit(store, err);
}

void fv_store_close(fv_store *store)
{
    fv_npy_close(store->shard.npy);
    if (store->manifest.handle >= 0)
        close(store->manifest.handle);
    fv_manifest_free(&store->manifest);
}

/* ---- Changing ---- */

fovea_status fv_store_expect(const fv_store *store, const char *fingerprint, fovea_error *err)
{
    const char *own = fv_header_text(store->manifest.header, "fingerprint");
    if (strcmp(own, fingerprint) != 0)
        return fv_fail(err, FOVEA_MISMATCH, "the fingerprint changed from %s to %s: is this another server?",
                       own, fingerprint);
    return FOVEA_OK;
}

fovea_status fv_store_read(const fv_store *store, const fv_record *record, void **rows, fovea_error *err)
{
    fv_shard shard;
    *rows = NULL;
    FV_TRY(fv_shard_open(&shard, store->manifest.folder, record->shard, store->shard.dtype, err));
    const fovea_status status = fv_shard_read(&shard, record, store->header_crc, rows, err);
    fv_shard_close(&shard);
    return status;
}

fovea_status fv_store_add(fv_store *store, fv_record *record, const void *rows, fv_record *replaced,
                          fovea_error *err)
{
    if (!(record = fv_manifest_add(&store->manifest, record)))
        return fv_fail_memory(err);
    if (record->kind == FV_EMBEDDED) {
        record->crc = fv_record_crc(record, store->header_crc, rows);
        record->has_crc = true;
        FV_TRY(fv_new_shard_add(&store->shard, record, rows, err));
    }
    if (replaced)
        fv_manifest_drop(&store->manifest, replaced);
    const bool full = ++store->waiting >= store->shard_files || store->shard.bytes >= SHARD_BYTES;
    return full ? fv_store_commit(store, err) : FOVEA_OK;
}

fovea_status fv_store_commit(fv_store *store, fovea_error *err)
{
    store->waiting = 0;
    FV_TRY(fv_new_shard_finish(&store->shard, err));
    return fv_manifest_commit(&store->manifest, err);
}

fovea_status fv_store_finish(fv_store *store, fovea_error *err)
{
    FV_TRY(fv_store_commit(store, err));
    return fv_compact(&store->manifest, store->shard.number, err);
}
