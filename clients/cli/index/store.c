#include "clients/cli/index/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/choice.h"
#include "base/clock.h"
#include "clients/cli/index/manifest.h"
#include "clients/cli/output/npy.h"
#include "clients/cli/output/print.h"
#include "protocol/encode.h"

#define DRAFT_NAME FV_MANIFEST_NAME FV_PARTIAL_SUFFIX
enum { SHARD_BYTES = 256 << 20, SHARD_MS = 60000, LONGEST_NAME = 40 };

struct fv_store {
    const char *folder, *dtype;
    int64_t shard_files;
    int handle; /* of the folder, which holds the lock */
    json_t *header;
    FILE *manifest;
    char cwd[PATH_MAX];
    bool elsewhere; /* relative paths in the manifest start somewhere else, so ours are made absolute */

    int shard_count;
    fv_npy *shard;
    int64_t shape[2], bytes; /* of the open shard */

    FILE *waiting; /* the manifest's lines for the open shard, gathered in `text` */
    char *text;
    size_t text_bytes;
    int64_t waiting_count;
    double flushed_ms;
};

static fovea_status failure(const char *folder, fovea_error *err)
{
    return fv_fail(err, FOVEA_INTERNAL, "cannot write to %s: %s", folder, strerror(errno));
}

static bool write_line(FILE *file, const json_t *line, size_t flags)
{
    return !json_dumpf(line, file, JSON_COMPACT | flags) && fputc('\n', file) != EOF;
}

static bool make_durable(FILE *file)
{
    return !fflush(file) && !ferror(file) && !fsync(fileno(file));
}

static FILE *open_in(const fv_store *self, const char *name, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", self->folder, name);
    return fopen(path, mode);
}

fovea_status fv_store_check(const char *folder, fovea_error *err)
{
    if (strlen(folder) + LONGEST_NAME >= PATH_MAX)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--out is too long for a path");
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT ? FOVEA_OK : failure(folder, err);
    bool ours = false, foreign = false;
    for (const struct dirent *entry; !ours && (entry = readdir(listing));) {
        ours = !strcmp(entry->d_name, FV_MANIFEST_NAME);
        foreign |= fv_choice_index(".|..|lost+found|" DRAFT_NAME, entry->d_name) < 0;
    }
    closedir(listing);
    if (foreign && !ours)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s is not empty, and holds no index: give --out another folder", folder);
    return FOVEA_OK;
}

/* ---- Opening ---- */

static fovea_status claim_folder(fv_store *self, fovea_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", self->folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777); /* open reports any failure that matters */
        *slash = '/';
    }
    self->handle = open(self->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->handle < 0)
        return failure(self->folder, err);
    if (flock(self->handle, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) /* some file systems have no locks */
        return fv_fail(err, FOVEA_BUSY, "another fovea is writing to %s", self->folder);
    return FOVEA_OK;
}

/* Whatever else was asked for that shapes the vectors, by its name on the wire. Null if memory ran out. */
static json_t *other_options(const fv_request_flags *request)
{
    fovea_query query = request->query;
    query.output = query.dtype = NULL; /* these three have places of their own in the header */
    query.normalize = false;
    return fv_encode_options(&query, &request->item);
}

static fovea_status make_header(fv_store *self, const fv_store_options *options, fovea_error *err)
{
    if (!getcwd(self->cwd, sizeof self->cwd))
        return fv_fail(err, FOVEA_INTERNAL, "cannot tell the current folder: %s", strerror(errno));
    const fovea_query *query = &options->request->query;
    self->header = json_pack("{ss si so so so ss ss sb so}", "format", FV_MANIFEST_FORMAT, "version",
                             FV_MANIFEST_VERSION, "model", fv_json_text(options->model), "fingerprint",
                             fv_json_text(options->fingerprint), "numerics", fv_json_text(options->numerics),
                             "output", query->output, "dtype", query->dtype, "normalize", query->normalize,
                             "options", other_options(options->request));
    return self->header && fv_manifest_set_path(self->header, "directory", self->cwd) ? FOVEA_OK
                                                                                      : fv_fail_memory(err);
}

/* Closes the draft, and puts it in the manifest's place. */
static fovea_status publish(fv_store *self, FILE *draft, bool written, fovea_error *err)
{
    written =
        written && make_durable(draft) && !renameat(self->handle, DRAFT_NAME, self->handle, FV_MANIFEST_NAME);
    const fovea_status status = written ? FOVEA_OK : failure(self->folder, err);
    if (draft)
        fclose(draft);
    fsync(self->handle);
    return status;
}

static fovea_status check_same_kind(const fv_store *self, const json_t *earlier, fovea_error *err)
{
    static const char *const keys[] = {"output", "dtype", "normalize", "options", "fingerprint"};
    for (size_t i = 0; i < FV_COUNT(keys); i++) {
        const json_t *theirs = json_object_get(earlier, keys[i]),
                     *ours = json_object_get(self->header, keys[i]);
        if (json_equal(theirs, ours))
            continue;
        char texts[2][160] = {"", ""};
        json_dumpb(theirs, texts[0], sizeof texts[0] - 1, JSON_ENCODE_ANY);
        json_dumpb(ours, texts[1], sizeof texts[1] - 1, JSON_ENCODE_ANY);
        return fv_fail(err, FOVEA_MISMATCH,
                       "%s was made with %s %s, but this run has %s: give --out another folder", self->folder,
                       keys[i], texts[0], texts[1]);
    }
    return FOVEA_OK;
}

static fovea_status forget_failures(fv_store *self, FILE *file, fv_manifest *earlier, fovea_error *err)
{
    FILE *draft = open_in(self, DRAFT_NAME, "we");
    char *text = NULL;
    size_t room = 0, kept = 0;
    rewind(file);
    bool written = draft && getline(&text, &room, file) > 0 && fputs(text, draft) >= 0;
    for (size_t i = 0; i < earlier->count; i++) {
        const fv_manifest_entry entry = earlier->entries[i];
        written = written && getline(&text, &room, file) > 0 && (entry.failed || fputs(text, draft) >= 0);
        if (entry.failed)
            free(entry.path);
        else
            earlier->entries[kept++] = entry;
    }
    earlier->count = kept;
    free(text);
    return publish(self, draft, written, err);
}

/* Removes what a run that died left half done: the manifest's tail first, so that no line outlives its shard.
 */
static fovea_status repair(fv_store *self, FILE *file, const fv_manifest *earlier, fovea_error *err)
{
    if (ftruncate(fileno(file), earlier->bytes) || fsync(fileno(file)))
        return failure(self->folder, err);
    self->shard_count = earlier->shards;
    for (int number = earlier->shards, removed = 1; removed; number++) {
        char name[LONGEST_NAME];
        snprintf(name, sizeof name, FV_SHARD_NAME, number);
        removed = !unlinkat(self->handle, name, 0);
        snprintf(name, sizeof name, FV_SHARD_NAME FV_PARTIAL_SUFFIX, number);
        unlinkat(self->handle, name, 0);
    }
    return FOVEA_OK;
}

static fovea_status resume(fv_store *self, FILE *file, bool retry_skipped, fv_manifest *earlier,
                           fv_files *files, size_t *skipped, fovea_error *err)
{
    FV_TRY(fv_manifest_read(earlier, self->folder, file, err));
    FV_TRY(check_same_kind(self, earlier->header, err));
    FV_TRY(repair(self, file, earlier, err));
    if (retry_skipped)
        FV_TRY(forget_failures(self, file, earlier, err));

    /* If the first run's folder is gone, it has presumably moved here with the files. */
    char *directory = fv_manifest_get_path(earlier->header, "directory");
    self->elsewhere = directory && fv_is_folder(directory) && strcmp(directory, self->cwd) != 0;
    const fovea_status status =
        fv_manifest_subtract(earlier, self->elsewhere ? directory : ".", files, skipped, err);
    free(directory);
    return status;
}

static fovea_status start(fv_store *self, const fv_store_options *options, fv_files *files, size_t *skipped,
                          fovea_error *err)
{
    FV_TRY(make_header(self, options, err));
    FV_TRY(claim_folder(self, err));
    FILE *file = open_in(self, FV_MANIFEST_NAME, "r+e");
    if (file) {
        fv_manifest earlier = {0};
        const fovea_status status = resume(self, file, options->retry_skipped, &earlier, files, skipped, err);
        fv_manifest_free(&earlier);
        fclose(file);
        FV_TRY(status);
    } else {
        FILE *draft = errno == ENOENT ? open_in(self, DRAFT_NAME, "we") : NULL;
        FV_TRY(publish(self, draft, draft && write_line(draft, self->header, 0), err));
    }
    self->manifest = open_in(self, FV_MANIFEST_NAME, "ae");
    self->waiting = open_memstream(&self->text, &self->text_bytes);
    self->flushed_ms = fv_now_ms();
    return self->manifest && self->waiting ? FOVEA_OK : failure(self->folder, err);
}

fovea_status fv_store_open(const fv_store_options *options, fv_files *files, size_t *skipped,
                           fv_store **store, fovea_error *err)
{
    fv_store *self = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_store){.folder = options->folder,
                       .dtype = options->request->query.dtype,
                       .shard_files = options->shard_files,
                       .handle = -1};
    const fovea_status status = start(self, options, files, skipped, err);
    if (status == FOVEA_OK)
        *store = self;
    else
        fv_store_close(self);
    return status;
}

void fv_store_close(fv_store *store)
{
    if (!store)
        return;
    fv_npy_close(store->shard);
    if (store->manifest)
        fclose(store->manifest);
    if (store->waiting)
        fclose(store->waiting);
    if (store->handle >= 0)
        close(store->handle);
    json_decref(store->header);
    free(store->text);
    free(store);
}

/* ---- Adding ---- */

fovea_status fv_store_expect(const fv_store *store, const char *fingerprint, fovea_error *err)
{
    const char *own = json_string_value(json_object_get(store->header, "fingerprint"));
    if (strcmp(own, fingerprint) != 0)
        return fv_fail(err, FOVEA_MISMATCH, "the fingerprint changed from %s to %s: is this another server?",
                       own, fingerprint);
    return FOVEA_OK;
}

static fovea_status add_rows(fv_store *self, const fovea_array *item, json_t *line, fovea_error *err)
{
    char name[LONGEST_NAME], path[PATH_MAX];
    snprintf(name, sizeof name, FV_SHARD_NAME, self->shard_count);
    const int64_t columns = item->shape[item->rank - 1];
    if (!self->shard) {
        snprintf(path, sizeof path, "%s/%s", self->folder, name);
        FV_TRY(fv_npy_create(path, &self->shard, err));
        self->shape[1] = columns;
    }
    if (columns != self->shape[1])
        return fv_fail(err, FOVEA_MISMATCH, "rows of %" PRId64 " values follow rows of %" PRId64, columns,
                       self->shape[1]);
    FV_TRY(fv_npy_append(self->shard, item->data, item->bytes, err));
    const json_int_t first = self->shape[0],
                     rows = (json_int_t)(item->bytes / fovea_row_bytes(self->dtype, columns));
    self->shape[0] += rows;
    self->bytes += (int64_t)item->bytes;
    if (json_object_update_new(line, json_pack("{ss sI sI}", "shard", name, "row", first, "rows", rows)) ||
        json_object_update_new(line, fv_json_array(item)))
        return fv_fail_memory(err);
    return FOVEA_OK;
}

static fovea_status fill_line(fv_store *self, const char *path, const fovea_array *item, json_t *line,
                              fovea_error *err)
{
    char *absolute = NULL;
    if (self->elsewhere && *path != '/' && asprintf(&absolute, "%s/%s", self->cwd, path) < 0)
        return fv_fail_memory(err);
    const bool named = fv_manifest_set_path(line, "path", absolute ? absolute : path);
    free(absolute);
    if (named && item->error.status == FOVEA_OK)
        return add_rows(self, item, line, err);
    if (!named || json_object_set_new(line, "error",
                                      json_pack("{ss ss}", "code", fovea_status_name(item->error.status),
                                                "message", item->error.message)))
        return fv_fail_memory(err);
    return FOVEA_OK;
}

fovea_status fv_store_add(fv_store *store, const char *path, const fovea_array *item, fovea_error *err)
{
    json_t *line = json_object();
    fovea_status status = fill_line(store, path, item, line, err);
    if (status == FOVEA_OK && !write_line(store->waiting, line, JSON_REAL_PRECISION(12)))
        status = fv_fail_memory(err);
    json_decref(line);
    FV_TRY(status);
    const bool full = ++store->waiting_count >= store->shard_files || store->bytes >= SHARD_BYTES;
    return full || fv_now_ms() > store->flushed_ms + SHARD_MS ? fv_store_flush(store, err) : FOVEA_OK;
}

fovea_status fv_store_flush(fv_store *store, fovea_error *err)
{
    if (!store->waiting_count)
        return FOVEA_OK;
    if (store->shard) {
        FV_TRY(fv_npy_commit(store->shard, store->dtype, 2, store->shape, err));
        fsync(store->handle); /* makes the rename durable, where the file system allows */
        fv_npy_close(store->shard);
        store->shard = NULL;
        store->shard_count++;
        store->shape[0] = store->bytes = 0;
    }
    if (fflush(store->waiting) || fwrite(store->text, store->text_bytes, 1, store->manifest) != 1 ||
        !make_durable(store->manifest))
        return failure(store->folder, err);
    rewind(store->waiting);
    store->waiting_count = 0;
    store->flushed_ms = fv_now_ms();
    return FOVEA_OK;
}
