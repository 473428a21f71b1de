#include "clients/cli/index/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <sodium.h>

#include "clients/cli/output/npy.h"
#include "clients/cli/output/print.h"

/* ---- Paths ---- */

bool fv_manifest_set_path(json_t *object, const char *name, const char *path)
{
    if (!json_object_set_new(object, name, json_string(path)))
        return true;
    char hex_name[32];
    snprintf(hex_name, sizeof hex_name, "%s_hex", name);
    const size_t room = 2 * strlen(path) + 1;
    char *hex = malloc(room);
    const bool set =
        hex && !json_object_set_new(object, name, fv_json_text(path)) &&
        !json_object_set_new(object, hex_name,
                             json_string(sodium_bin2hex(hex, room, (const uint8_t *)path, strlen(path))));
    free(hex);
    return set;
}

char *fv_manifest_get_path(const json_t *object, const char *name)
{
    char hex_name[32];
    snprintf(hex_name, sizeof hex_name, "%s_hex", name);
    const char *text = json_string_value(json_object_get(object, name));
    const char *hex = json_string_value(json_object_get(object, hex_name));
    if (!hex)
        return text ? strdup(text) : NULL;
    char *path = calloc(strlen(hex) / 2 + 1, 1);
    if (path && !sodium_hex2bin((uint8_t *)path, strlen(hex) / 2, hex, strlen(hex), NULL, NULL, NULL))
        return path;
    free(path);
    return NULL;
}

/* ---- Reading ---- */

typedef struct reading {
    fv_manifest *manifest;
    const char *folder;
    int64_t rows;        /* of the latest shard, named by the lines so far */
    size_t count_before; /* the manifest before its first line */
    off_t bytes_before;
} reading;

/* Rows of the latest shard that no line names, or less than 0 if it lacks some or is missing. */
static int64_t unnamed_rows(const reading *self)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" FV_SHARD_NAME, self->folder, self->manifest->shards - 1);
    return self->manifest->shards ? fv_npy_rows(path) - self->rows : 0;
}

static fovea_status bad_shard(const reading *self, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_REQUEST,
                   "%s/" FV_SHARD_NAME " is missing, or lacks the %" PRId64 " rows that the manifest names",
                   self->folder, self->manifest->shards - 1, self->rows);
}

static fovea_status bad_line(const reading *self, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_REQUEST, "line %zu of %s/" FV_MANIFEST_NAME " is damaged",
                   self->manifest->count + 2, self->folder);
}

static fovea_status follow_rows(reading *self, json_t *line, fovea_error *err)
{
    fv_manifest *manifest = self->manifest;
    const char *shard;
    json_int_t row, rows;
    if (json_unpack(line, "{ss sI sI}", "shard", &shard, "row", &row, "rows", &rows) || rows < 1 ||
        rows > INT_MAX)
        return bad_line(self, err);
    if (!row) {
        if (unnamed_rows(self))
            return bad_shard(self, err);
        *self = (reading){manifest, self->folder, .count_before = manifest->count,
                          .bytes_before = manifest->bytes};
        manifest->shards++;
    }
    char expected[32];
    snprintf(expected, sizeof expected, FV_SHARD_NAME, manifest->shards - 1);
    if (row != self->rows || strcmp(shard, expected) != 0)
        return bad_line(self, err);
    self->rows += rows;
    return FOVEA_OK;
}

static fovea_status add_entry(reading *self, json_t *line, fovea_error *err)
{
    fv_manifest *manifest = self->manifest;
    const bool failed = json_object_get(line, "error") != NULL;
    if (!failed)
        FV_TRY(follow_rows(self, line, err));
    if (manifest->count == manifest->capacity) {
        const size_t capacity = FV_MAX(2 * manifest->capacity, 64);
        fv_manifest_entry *grown = reallocarray(manifest->entries, capacity, sizeof *grown);
        if (!grown)
            return fv_fail_memory(err);
        manifest->entries = grown;
        manifest->capacity = capacity;
    }
    char *path = fv_manifest_get_path(line, "path");
    if (!path)
        return bad_line(self, err);
    manifest->entries[manifest->count++] = (fv_manifest_entry){.path = path, .failed = failed};
    return FOVEA_OK;
}

static fovea_status check_header(const reading *self, fovea_error *err)
{
    const char *format;
    int version;
    if (json_unpack(self->manifest->header, "{ss si}", "format", &format, "version", &version) ||
        strcmp(format, FV_MANIFEST_FORMAT) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s/" FV_MANIFEST_NAME " is not fovea's: give --out another folder", self->folder);
    if (version != FV_MANIFEST_VERSION)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s has format version %d, and this release writes %d",
                       self->folder, version, FV_MANIFEST_VERSION);
    return FOVEA_OK;
}

fovea_status fv_manifest_read(fv_manifest *manifest, const char *folder, FILE *file, fovea_error *err)
{
    reading self = {.manifest = manifest, .folder = folder};
    char *text = NULL;
    size_t room = 0;
    ssize_t length = getline(&text, &room, file);
    if (length > 0 && text[length - 1] == '\n')
        manifest->header = json_loadb(text, (size_t)length, 0, NULL);
    fovea_status status = check_header(&self, err);
    manifest->bytes = length;
    while (status == FOVEA_OK && (length = getline(&text, &room, file)) > 0 && text[length - 1] == '\n') {
        json_t *line = json_loadb(text, (size_t)length, 0, NULL);
        status = add_entry(&self, line, err);
        manifest->bytes += length;
        json_decref(line);
    }
    free(text);
    FV_TRY(status);
    if (!feof(file))
        return fv_fail(err, FOVEA_INTERNAL, "cannot read %s/" FV_MANIFEST_NAME ": %s", folder,
                       strerror(errno));

    const int64_t unnamed = unnamed_rows(&self);
    if (unnamed < 0)
        return bad_shard(&self, err);
    if (unnamed) { /* the run died while it wrote that shard's lines, so the shard is made again */
        while (manifest->count > self.count_before)
            free(manifest->entries[--manifest->count].path);
        manifest->bytes = self.bytes_before;
        manifest->shards--;
    }
    return FOVEA_OK;
}

void fv_manifest_free(fv_manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        free(manifest->entries[i].path);
    free(manifest->entries);
    json_decref(manifest->header);
    *manifest = (fv_manifest){0};
}

/* ---- Telling which files are done ---- */

/* Consecutive paths mostly share their folder, so the last one resolved is remembered. */
typedef struct resolver {
    const char *base;
    char given[PATH_MAX], real[PATH_MAX];
} resolver;

/* The path with its folder made canonical, as by realpath. The caller frees it. */
static char *resolve(resolver *self, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char folder[PATH_MAX], *resolved;
    if (snprintf(folder, sizeof folder, "%s/%.*s", *path == '/' ? "" : self->base, (int)(name - path),
                 path) >= PATH_MAX)
        return strdup(path);
    if (strcmp(folder, self->given) != 0) {
        memcpy(self->given, folder, sizeof folder);
        if (!realpath(folder, self->real))
            memcpy(self->real, folder, sizeof folder);
    }
    return asprintf(&resolved, "%s/%s", self->real, name) < 0 ? NULL : resolved;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const fv_manifest_entry *)a)->path, ((const fv_manifest_entry *)b)->path);
}

/* A file that was named twice has two entries, and each matches once. */
static const fv_manifest_entry *match(fv_manifest *self, const char *path)
{
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = strcmp(self->entries[middle].path, path);
        if (order < 0 || (!order && self->entries[middle].matched))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == self->count || strcmp(self->entries[low].path, path) != 0)
        return NULL;
    self->entries[low].matched = true;
    return &self->entries[low];
}

fovea_status fv_manifest_subtract(fv_manifest *manifest, const char *base, fv_files *files, size_t *failed,
                                  fovea_error *err)
{
    if (!manifest->count)
        return FOVEA_OK;
    resolver theirs = {.base = base}, ours = {.base = "."};
    for (size_t i = 0; i < manifest->count; i++) {
        char *resolved = resolve(&theirs, manifest->entries[i].path);
        if (!resolved)
            return fv_fail_memory(err);
        free(manifest->entries[i].path);
        manifest->entries[i].path = resolved;
    }
    qsort(manifest->entries, manifest->count, sizeof *manifest->entries, by_path);

    size_t kept = 0;
    bool short_of_memory = false;
    for (size_t i = 0; i < files->count; i++) {
        char *resolved = resolve(&ours, files->at[i].path);
        const fv_manifest_entry *entry = resolved ? match(manifest, resolved) : NULL;
        short_of_memory |= !resolved;
        free(resolved);
        *failed += entry && entry->failed;
        if (entry)
            free(files->at[i].path);
        else
            files->at[kept++] = files->at[i];
    }
    files->count = kept;
    return short_of_memory ? fv_fail_memory(err) : FOVEA_OK;
}
