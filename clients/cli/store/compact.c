#include "clients/cli/store/compact.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clients/cli/store/check.h"
#include "clients/cli/store/shard.h"

typedef struct compaction {
    fv_manifest *manifest;
    const char *dtype;
    uint32_t header_crc;
    int shards; /* that this step has passed */
    bool moved;
} compaction;

static fovea_status copy_rows(compaction *self, const fv_shard *from, fv_record *record, fv_new_shard *to,
                              fovea_error *err)
{
    void *rows;
    fovea_status status = fv_shard_read(from, record, self->header_crc, &rows, err);
    if (status == FOVEA_OK)
        status = fv_new_shard_add(to, record, rows, err);
    free(rows);
    return status == FOVEA_BAD_MEDIA ? fv_fail(err, status, "%s; --verify repairs that", err->message)
                                     : status;
}

static fovea_status copy_shard(compaction *self, const fv_shard *from, size_t first, size_t end, int number,
                               fovea_error *err)
{
    fv_new_shard to = {self->manifest->folder, self->dtype, .number = number};
    fovea_status status = FOVEA_OK;
    for (size_t i = first; i < end && status == FOVEA_OK; i++)
        if (fv_record_has_rows(self->manifest->at[i]))
            status = copy_rows(self, from, self->manifest->at[i], &to, err);
    if (status == FOVEA_OK)
        status = fv_new_shard_finish(&to, err);
    fv_npy_close(to.npy);
    return status;
}

/* False where the file system has no hard links, as FAT has none. */
static bool link_shard(compaction *self, const fv_shard *from, size_t first, size_t end, int number)
{
    const int folder = self->manifest->handle;
    char old_name[FV_SHARD_NAME_SIZE], new_name[FV_SHARD_NAME_SIZE];
    unlinkat(folder, fv_shard_name(number, new_name), 0);
    if (linkat(folder, fv_shard_name(from->number, old_name), folder, new_name, 0))
        return false;
    for (size_t i = first; i < end; i++)
        if (fv_record_has_rows(self->manifest->at[i]))
            self->manifest->at[i]->shard = number;
    return true;
}

static fovea_status move_shard(compaction *self, size_t first, size_t end, int offset, fovea_error *err)
{
    fv_shard shard;
    FV_TRY(fv_shard_open(&shard, self->manifest->folder, self->manifest->at[first]->shard, self->dtype, err));
    const int place = self->shards++;
    const bool exact = shard.intact && fv_rows_named(self->manifest, first, end) == shard.matrix.rows;
    fovea_status status = FOVEA_OK;
    if (!exact || shard.number != place) {
        self->moved = true;
        if (!exact || !link_shard(self, &shard, first, end, place + offset))
            status = copy_shard(self, &shard, first, end, place + offset, err);
    }
    fv_shard_close(&shard);
    return status;
}

/* Gives each shard that is not right the number of its place, plus `offset`. */
static fovea_status move_shards(compaction *self, int offset, fovea_error *err)
{
    fv_manifest *manifest = self->manifest;
    self->shards = 0;
    for (size_t first = 0, end; first < manifest->count; first = end) {
        const bool has_rows = fv_record_has_rows(manifest->at[first]);
        end = has_rows ? fv_end_of_shard(manifest, first) : first + 1;
        if (has_rows)
            FV_TRY(move_shard(self, first, end, offset, err));
    }
    return FOVEA_OK;
}

/* Removes shards from `unused` on, and what runs that died left half written. */
static void sweep(const fv_manifest *manifest, int unused)
{
    DIR *folder = opendir(manifest->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        const long number = fnmatch("shard-[0-9]*", name, 0) ? -1 : strtol(name + strlen("shard-"), NULL, 10);
        char shard[FV_SHARD_NAME_SIZE];
        if ((number >= unused && !strcmp(name, fv_shard_name((int)number, shard))) ||
            !fnmatch("@(shard-+([0-9]).npy|" FV_MANIFEST_NAME "|" FV_PASSED_OVER_NAME ")" FV_PARTIAL_SUFFIX,
                     name, FNM_EXTMATCH))
            unlinkat(manifest->handle, name, 0);
    }
    if (folder)
        closedir(folder);
}

fovea_status fv_compact(fv_manifest *manifest, int unused, fovea_error *err)
{
    compaction self = {manifest, fv_header_text(manifest->header, "dtype"), fv_header_crc(manifest->header),
                       .moved = false};
    const fovea_status status = move_shards(&self, unused, err);
    if (status != FOVEA_OK) {
        sweep(manifest, unused); /* the disk may be full */
        return status;
    }
    if (self.moved) {
        FV_TRY(fv_manifest_replace(manifest, unused, err));
        FV_TRY(move_shards(&self, 0, err));
        FV_TRY(fv_manifest_replace(manifest, unused, err));
    }
    sweep(manifest, self.shards);
    return FOVEA_OK;
}
