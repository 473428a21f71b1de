#include "clients/cli/store/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "clients/cli/grow.h"

enum { BUFFER_BYTES = 64 << 10 };

fovea_status fv_manifest_failure(const fv_manifest *manifest, fovea_error *err)
{
    return fv_fail(err, FOVEA_INTERNAL, "cannot write to %s: %s", manifest->folder, strerror(errno));
}

static FILE *open_in(const fv_manifest *self, const char *name, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", self->folder, name);
    return fopen(path, mode);
}

/* ---- In memory ---- */

fv_record *fv_manifest_add(fv_manifest *manifest, fv_record *record)
{
    fv_record **grown = fv_grow(manifest->at, manifest->count, sizeof(fv_record *));
    if (grown)
        manifest->at = grown;
    fv_record *own = grown && record->path && record->details ? malloc(sizeof *own) : NULL;
    if (!own) {
        fv_record_clear(record);
        return NULL;
    }
    *own = *record;
    return manifest->at[manifest->count++] = own;
}

void fv_manifest_drop(fv_manifest *manifest, fv_record *record)
{
    record->dropped = manifest->outdated = true;
}

void fv_manifest_free(fv_manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++) {
        fv_record_clear(manifest->at[i]);
        free(manifest->at[i]);
    }
    free(manifest->at);
    json_decref(manifest->header);
}

/* ---- Reading ---- */

static bool is_passed_over(const fv_manifest *self, const fv_record *record)
{
    return self->passes_over && record->kind == FV_NOT_MEDIA;
}

static fovea_status take_record(fv_manifest *self, bool aside, const char *line, size_t length,
                                fovea_error *err)
{
    fv_record record;
    FV_TRY(fv_record_parse(&record, line, length, err));
    self->outdated |= aside != is_passed_over(self, &record);
    return fv_manifest_add(self, &record) ? FOVEA_OK : fv_fail_memory(err);
}

static fovea_status read_lines(fv_manifest *self, const char *name, bool aside, FILE *file, fovea_error *err)
{
    char *line = NULL;
    size_t room = 0, number = 0, damaged = 0, first_damaged = 0;
    fovea_status status = FOVEA_OK;
    for (ssize_t length; status == FOVEA_OK && (length = getline(&line, &room, file)) > 0;) {
        const bool first = ++number == 1 && !aside, whole = line[length - 1] == '\n';
        if (first)
            status = fv_header_parse(line, (size_t)length, self->folder, &self->header, err);
        if (!first || status == FOVEA_BAD_MEDIA)
            status = take_record(self, aside, line, (size_t)length, err);
        self->outdated |= !whole || status != FOVEA_OK;
        if (status != FOVEA_BAD_MEDIA)
            continue;
        status = FOVEA_OK;
        if (whole && !first && !damaged++) /* half a last line is only what a kill leaves */
            first_damaged = number;
    }
    free(line);
    FV_TRY(status);
    if (!feof(file))
        return fv_fail(err, FOVEA_INTERNAL, "cannot read %s/%s: %s", self->folder, name, strerror(errno));
    if (damaged)
        fv_log(FV_LOG_WARNING,
               "%s/%s has %zu damaged lines, from line %zu on: their files will be read again", self->folder,
               name, damaged, first_damaged);
    return FOVEA_OK;
}

static fovea_status read_file(fv_manifest *self, bool aside, fovea_error *err)
{
    const char *name = aside ? FV_PASSED_OVER_NAME : FV_MANIFEST_NAME;
    FILE *file = open_in(self, name, "re");
    if (!file)
        return errno == ENOENT ? FOVEA_OK
                               : fv_fail(err, FOVEA_INTERNAL, "cannot read %s/%s: %s", self->folder, name,
                                         strerror(errno));
    char buffer[BUFFER_BYTES];
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    struct stat info;
    if (!aside) /* 1 stands for a manifest whose time is zero or unknown */
        self->written_ns = fstat(fileno(file), &info) ? 1 : FV_MAX(fv_stamp_of(&info).mtime_ns, 1);
    const fovea_status status = read_lines(self, name, aside, file, err);
    fclose(file);
    return status;
}

fovea_status fv_manifest_read(fv_manifest *manifest, fovea_error *err)
{
    FV_TRY(read_file(manifest, false, err));
    FV_TRY(read_file(manifest, true, err));
    manifest->committed = manifest->count;
    return FOVEA_OK;
}

/* ---- Writing ---- */

/* Which of the records go into a stretch of a file. */
typedef struct selection {
    bool aside;
    size_t first;
    int late;
    bool only_late;
} selection;

static bool is_selected(const fv_manifest *self, const selection *which, const fv_record *record)
{
    return !record->dropped && is_passed_over(self, record) == which->aside &&
           (record->kind == FV_EMBEDDED && record->shard >= which->late) == which->only_late;
}

static bool any_selected(const fv_manifest *self, const selection *which)
{
    for (size_t i = which->first; i < self->count; i++)
        if (is_selected(self, which, self->at[i]))
            return true;
    return false;
}

static bool write_records(const fv_manifest *self, const selection *which, FILE *out)
{
    for (size_t i = which->first; i < self->count; i++)
        if (is_selected(self, which, self->at[i]) && !fv_record_write(self->at[i], out))
            return false;
    return true;
}

/* Closes the file, and leaves errno as the first failure set it. */
static bool finish(FILE *file, bool written)
{
    written = written && !fflush(file) && !fsync(fileno(file));
    const int error = errno;
    if (file)
        fclose(file);
    errno = error;
    return written;
}

static bool replace_file(const fv_manifest *self, bool aside, int late)
{
    const char *name = aside ? FV_PASSED_OVER_NAME : FV_MANIFEST_NAME;
    const char *draft = aside ? FV_PASSED_OVER_NAME FV_PARTIAL_SUFFIX : FV_MANIFEST_NAME FV_PARTIAL_SUFFIX;
    const selection early = {aside, .late = late};
    if (aside && !any_selected(self, &early))
        return !unlinkat(self->handle, name, 0) || errno == ENOENT;
    FILE *out = open_in(self, draft, "we");
    const bool written =
        out && (aside || (!json_dumpf(self->header, out, JSON_COMPACT) && fputc('\n', out) != EOF)) &&
        write_records(self, &early, out) &&
        write_records(self, &(selection){aside, .late = late, .only_late = true}, out);
    if (finish(out, written) && !renameat(self->handle, draft, self->handle, name))
        return true;
    const int error = errno;
    unlinkat(self->handle, draft, 0); /* the disk may be full */
    errno = error;
    return false;
}

static bool append_to_file(const fv_manifest *self, bool aside)
{
    const selection fresh = {aside, self->committed, .late = INT_MAX};
    if (!any_selected(self, &fresh))
        return true;
    FILE *out = open_in(self, aside ? FV_PASSED_OVER_NAME : FV_MANIFEST_NAME, "ae");
    return finish(out, out && write_records(self, &fresh, out));
}

fovea_status fv_manifest_replace(fv_manifest *manifest, int late, fovea_error *err)
{
    fsync(manifest->handle); /* shards' names must reach the disk first. Not every file system can do this. */
    if (!replace_file(manifest, false, late) || !replace_file(manifest, true, late))
        return fv_manifest_failure(manifest, err);
    fsync(manifest->handle);
    manifest->committed = manifest->count;
    manifest->outdated = false;
    return FOVEA_OK;
}

fovea_status fv_manifest_commit(fv_manifest *manifest, fovea_error *err)
{
    if (manifest->outdated)
        return fv_manifest_replace(manifest, INT_MAX, err);
    if (manifest->committed == manifest->count)
        return FOVEA_OK;
    fsync(manifest->handle);
    if (!append_to_file(manifest, false) || !append_to_file(manifest, true))
        return fv_manifest_failure(manifest, err);
    manifest->committed = manifest->count;
    return FOVEA_OK;
}
