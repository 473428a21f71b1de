#include "clients/cli/request/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool fv_is_folder(const char *path)
{
    struct stat info;
    return !stat(path, &info) && S_ISDIR(info.st_mode);
}

static fovea_status add(fv_files *files, const char *path, uint64_t bytes, fovea_error *err)
{
    if (files->count == files->capacity) {
        const size_t capacity = FV_MAX(2 * files->capacity, 64);
        fv_input *grown = reallocarray(files->at, capacity, sizeof *grown);
        if (!grown)
            return fv_fail_memory(err);
        files->at = grown;
        files->capacity = capacity;
    }
    char *copy = strdup(path);
    if (!copy)
        return fv_fail_memory(err);
    files->at[files->count++] = (fv_input){.path = copy, .bytes = bytes};
    return FOVEA_OK;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static fovea_status walk(const char *path, const struct stat *exclude, fv_files *files, fovea_error *err)
{
    FTS *tree = access(path, F_OK) ? NULL : fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: %s", path, strerror(errno));
    fovea_status status = FOVEA_OK;
    for (FTSENT *entry; status == FOVEA_OK && (entry = fts_read(tree));) {
        const struct stat *info = entry->fts_statp;
        switch (entry->fts_info) {
        case FTS_D:
            if (exclude && info->st_dev == exclude->st_dev && info->st_ino == exclude->st_ino)
                fts_set(tree, entry, FTS_SKIP);
            break;
        case FTS_DP: /* a folder's end */
        case FTS_DC: /* a link to a folder that is being listed */ break;
        case FTS_F: status = add(files, entry->fts_path, (uint64_t)info->st_size, err); break;
        default: status = add(files, entry->fts_path, 0, err);
        }
    }
    if (status == FOVEA_OK && errno) /* fts_read clears it at the end of the tree */
        status = fv_fail(err, FOVEA_INTERNAL, "cannot list %s: %s", path, strerror(errno));
    fts_close(tree);
    return status;
}

fovea_status fv_files_list(const fv_words *paths, const char *exclude, fv_files *files, fovea_error *err)
{
    if (!paths->count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "name at least one file or folder");
    struct stat excluded;
    const bool excluding = exclude && !stat(exclude, &excluded);
    for (int i = 0; i < paths->count; i++)
        FV_TRY(walk(paths->at[i], excluding ? &excluded : NULL, files, err));
    if (!files->count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "found no files in %s%s", paths->at[0],
                       paths->count > 1 ? " or the other folders" : "");
    return FOVEA_OK;
}

fovea_status fv_files_list_texts(const fv_words *texts, fv_files *files, fovea_error *err)
{
    for (int i = 0; i < texts->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "text %d", i + 1);
        FV_TRY(add(files, name, strlen(texts->at[i]), err));
        files->at[files->count - 1].text = texts->at[i];
    }
    return FOVEA_OK;
}

void fv_files_free(fv_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->at[i].path);
    free(files->at);
    *files = (fv_files){0};
}

static fovea_status read_all(int file, uint64_t limit, fovea_file *contents, fovea_error *err)
{
    struct stat info;
    if (fstat(file, &info) || !S_ISREG(info.st_mode))
        return fv_fail(err, FOVEA_BAD_MEDIA, "not a regular file");
    const size_t bytes = (size_t)info.st_size;
    if (bytes > limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "the file has %zu bytes: the limit is %" PRIu64, bytes, limit);
    char *data = malloc(bytes + 1);
    if (!data)
        return fv_fail_memory(err);
    size_t done = 0;
    for (ssize_t got = 1; done < bytes && got; done += (size_t)got) {
        got = TEMP_FAILURE_RETRY(read(file, data + done, bytes - done));
        if (got < 0) {
            fv_error_set(err, FOVEA_BAD_MEDIA, "cannot read the file: %s", strerror(errno));
            free(data);
            return FOVEA_BAD_MEDIA;
        }
    }
    *contents = (fovea_file){data, done};
    return FOVEA_OK;
}

fovea_status fv_file_read(const char *path, uint64_t limit, fovea_file *contents, fovea_error *err)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a named pipe must not block */
    if (file < 0)
        return fv_fail(err, FOVEA_BAD_MEDIA, "cannot open the file: %s", strerror(errno));
    const fovea_status status = read_all(file, limit, contents, err);
    close(file);
    return status;
}

static fovea_status read_input(const fv_input *input, uint64_t limit, fovea_file *contents, fovea_error *err)
{
    if (!input->text)
        return fv_file_read(input->path, limit, contents, err);
    *contents = (fovea_file){strdup(input->text), input->bytes};
    return contents->data ? FOVEA_OK : fv_fail_memory(err);
}

fovea_status fv_contents_read(const fv_files *files, int64_t pieces, uint64_t limit, fv_contents *contents,
                              fovea_error *err)
{
    uint64_t total = 0;
    for (size_t i = 0; i < files->count; i++)
        total += files->at[i].bytes;
    if (total > limit)
        return fv_fail(err, FOVEA_TOO_LARGE, "%s%s: %" PRIu64 " bytes, and the limit is %" PRIu64,
                       files->at[0].path, files->count > 1 ? " and the other files" : "", total, limit);
    *contents =
        (fv_contents){calloc(files->count * (size_t)pieces, sizeof(fovea_file)), .pieces = (size_t)pieces};
    if (!contents->at)
        return fv_fail_memory(err);
    for (size_t i = 0; i < files->count; i++) {
        fovea_file whole;
        const fovea_status status = read_input(&files->at[i], limit, &whole, err);
        if (status != FOVEA_OK)
            return fv_fail(err, status, "%s: %s", files->at[i].path, err->message);
        const size_t bytes = whole.bytes / contents->pieces;
        for (size_t piece = 0; piece < contents->pieces; piece++)
            contents->at[contents->count++] = (fovea_file){(const char *)whole.data + piece * bytes, bytes};
        if (whole.bytes % contents->pieces)
            return fv_fail(err, FOVEA_BAD_MEDIA, "%s: %zu bytes do not split into %zu equal frames",
                           files->at[i].path, whole.bytes, contents->pieces);
    }
    return FOVEA_OK;
}

void fv_contents_free(fv_contents *contents)
{
    for (size_t i = 0; i < contents->count; i += contents->pieces)
        free((void *)contents->at[i].data);
    free(contents->at);
    *contents = (fv_contents){0};
}
