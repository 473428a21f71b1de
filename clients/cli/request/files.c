#include "clients/cli/request/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clients/cli/grow.h"

bool fv_is_folder(const char *path)
{
    struct stat info;
    return !stat(path, &info) && S_ISDIR(info.st_mode);
}

fovea_status fv_files_add(fv_files *files, const char *path, fv_input input, fovea_error *err)
{
    fv_input *grown = fv_grow(files->at, files->count, sizeof *grown);
    if (grown)
        files->at = grown;
    if (!grown || !(input.path = strdup(path)))
        return fv_fail_memory(err);
    files->at[files->count++] = input;
    return FOVEA_OK;
}

fovea_status fv_files_list_texts(const fv_words *texts, fv_files *files, fovea_error *err)
{
    for (int i = 0; i < texts->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "text %d", i + 1);
        FV_TRY(
            fv_files_add(files, name, (fv_input){.text = texts->at[i], .bytes = strlen(texts->at[i])}, err));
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

ssize_t fv_read_at(int file, void *data, size_t bytes, off_t offset)
{
    size_t done = 0;
    for (ssize_t got = 1; done < bytes && got; done += (size_t)got) {
        got = TEMP_FAILURE_RETRY(pread(file, (char *)data + done, bytes - done, offset + (off_t)done));
        if (got < 0)
            return -1;
    }
    return (ssize_t)done;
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
    const ssize_t got = fv_read_at(file, data, bytes, 0);
    if (got < 0) {
        fv_error_set(err, FOVEA_BAD_MEDIA, "cannot read the file: %s", strerror(errno));
        free(data);
        return FOVEA_BAD_MEDIA;
    }
    *contents = (fovea_file){data, (size_t)got};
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
