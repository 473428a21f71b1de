#include "pipeline/checkpoint/writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char WEIGHTS_FILE[] = "model.safetensors";

fovea_status fv_checkpoint_check_room(const char *folder, fovea_error *err)
{
    DIR *dir = opendir(folder);
    if (!dir)
        return errno == ENOENT && *folder
                   ? FOVEA_OK
                   : fv_fail(err, FOVEA_BAD_REQUEST, "%.200s: %s", folder, strerror(errno));
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = readdir(dir));)
        empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(dir);
    return empty ? FOVEA_OK
                 : fv_fail(err, FOVEA_BAD_REQUEST, "%.200s is not empty: name a new or empty folder", folder);
}

/* ---- Files. Each function that returns false leaves the reason in errno. ---- */

static FILE *create(int folder, const char *name)
{
    const int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "wb");
    if (fd >= 0 && !file)
        close(fd);
    return file;
}

static bool finish(FILE *file, bool written)
{
    written = written && fflush(file) == 0 && fsync(fileno(file)) == 0;
    const int reason = errno;
    const bool closed = fclose(file) == 0;
    if (!written)
        errno = reason;
    return written && closed;
}

static bool write_document(int folder, const char *name, const json_t *document)
{
    FILE *file = create(folder, name);
    return file && finish(file, json_dumpf(document, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF);
}

/* Wider elements come first, which leaves every tensor aligned. */
static void order_by_width(const fv_tensor *tensors, size_t count, size_t *order)
{
    for (size_t width = 4; width; width /= 2)
        for (size_t i = 0; i < count; i++)
            if (tensors[i].bytes == tensors[i].count * width)
                *order++ = i;
}

/* The caller frees the text. */
static char *make_header(const fv_tensor *tensors, const size_t *order, size_t count)
{
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    bool failed = false;
    for (size_t i = 0, at = 0; i < count; i++) {
        const fv_tensor *t = &tensors[order[i]];
        json_t *dims = json_array();
        for (int d = 0; d < FV_MAX_RANK && t->shape.dims[d]; d++)
            failed |= json_array_append_new(dims, json_integer(t->shape.dims[d])) != 0;
        json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", t->type, "shape", dims, "data_offsets",
                                  (json_int_t)at, (json_int_t)at + (json_int_t)t->bytes);
        failed |= json_object_set_new(header, t->name, entry) != 0;
        at += t->bytes;
    }
    char *text = failed ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

static bool write_tensors(int folder, const fv_tensor *tensors, size_t count)
{
    size_t *order = calloc(count, sizeof *order);
    if (!order)
        return false;
    order_by_width(tensors, count, order);
    char *header = make_header(tensors, order, count);
    FILE *file = header ? create(folder, WEIGHTS_FILE) : NULL;
    bool written = false;
    if (file) {
        const uint64_t length = FV_ROUND_UP(strlen(header), 8);
        written =
            fwrite(&length, sizeof length, 1, file) == 1 && fprintf(file, "%-*s", (int)length, header) > 0;
        for (size_t i = 0; written && i < count; i++)
            written = fwrite(tensors[order[i]].data, tensors[order[i]].bytes, 1, file) == 1;
        written = finish(file, written);
    }
    free(header);
    free(order);
    return written;
}

static bool fill(int folder, const fv_tensor *tensors, size_t count, json_t *documents)
{
    for (void *at = json_object_iter(documents); at; at = json_object_iter_next(documents, at))
        if (!write_document(folder, json_object_iter_key(at), json_object_iter_value(at)))
            return false;
    return write_tensors(folder, tensors, count) && fsync(folder) == 0;
}

static void empty(int folder, json_t *documents)
{
    for (void *at = json_object_iter(documents); at; at = json_object_iter_next(documents, at))
        unlinkat(folder, json_object_iter_key(at), 0);
    unlinkat(folder, WEIGHTS_FILE, 0);
}

fovea_status fv_checkpoint_write(const char *folder, const fv_tensor *tensors, size_t count,
                                 json_t *documents, fovea_error *err)
{
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    char partial[PATH_MAX];
    errno = ENAMETOOLONG;
    if (snprintf(partial, sizeof partial, "%.*s.partial-%d", (int)length, folder, (int)getpid()) >=
            PATH_MAX ||
        mkdir(partial, 0777) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%.200s cannot be made: %s", folder, strerror(errno));

    fovea_status status = FOVEA_OK;
    const int fd = open(partial, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !fill(fd, tensors, count, documents) || rename(partial, folder) != 0) {
        status = fv_fail(err, FOVEA_INTERNAL, "%.200s cannot be written: %s", folder, strerror(errno));
        if (fd >= 0)
            empty(fd, documents);
        rmdir(partial);
    }
    if (fd >= 0)
        close(fd);
    return status;
}
