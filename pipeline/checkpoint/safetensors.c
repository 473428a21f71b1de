#include "pipeline/checkpoint/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/checkpoint/places.h"

struct fv_safetensors {
    char file[NAME_MAX + 1];
    uint8_t *mapping;
    size_t bytes, data_start;
    json_t *header;
};

static fovea_status map_descriptor(fv_safetensors *st, int fd, fovea_error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fv_fail(err, FOVEA_BAD_REQUEST, "not a regular file");
    if (status.st_size < FV_LENGTH_BYTES)
        return fv_fail(err, FOVEA_BAD_REQUEST, "has %lld bytes; expected a safetensors header",
                       (long long)status.st_size);
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return fv_fail(err, FOVEA_INTERNAL, "cannot be mapped: %s", strerror(errno));
    st->mapping = mapping;
    st->bytes = (size_t)status.st_size;
    return FOVEA_OK;
}

static fovea_status map_file(fv_safetensors *st, const char *path, fovea_error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s", strerror(errno));
    const fovea_status status = map_descriptor(st, fd, err);
    close(fd);
    return status;
}

static fovea_status parse_header(fv_safetensors *st, fovea_error *err)
{
    static const char lfs_pointer[] = "version https://git-lfs";
    if (st->bytes >= sizeof lfs_pointer && memcmp(st->mapping, lfs_pointer, sizeof lfs_pointer - 1) == 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "is a Git LFS pointer; fetch the weights with git lfs pull");

    uint64_t length = 0;
    for (int i = 0; i < FV_LENGTH_BYTES; i++)
        length |= (uint64_t)st->mapping[i] << (8 * i);
    const size_t most = FV_MIN(st->bytes - FV_LENGTH_BYTES, FV_MAX_HEADER_BYTES);
    if (length > most)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the header claims %llu bytes; expected at most %zu",
                       (unsigned long long)length, most);

    json_error_t syntax;
    st->header = json_loadb((const char *)st->mapping + FV_LENGTH_BYTES, length, 0, &syntax);
    st->data_start = FV_LENGTH_BYTES + length;
    if (!json_is_object(st->header))
        return fv_fail(err, FOVEA_BAD_REQUEST, "the header is not a JSON object: %s",
                       st->header ? "it is a list" : syntax.text);
    return FOVEA_OK;
}

static fovea_status load(fv_safetensors *st, const char *path, fovea_error *err)
{
    FV_TRY(map_file(st, path, err));
    FV_TRY(parse_header(st, err));
    fv_tensor_place *places;
    size_t count;
    FV_TRY(fv_place_tensors(st->header, st->bytes - st->data_start, &places, &count, err));
    free(places);
    return FOVEA_OK;
}

static void unload(fv_safetensors *st)
{
    if (st->mapping)
        munmap(st->mapping, st->bytes);
    json_decref(st->header);
}

fovea_status fv_safetensors_check(const char *path, fovea_error *err)
{
    fv_safetensors st = {0};
    const fovea_status status = load(&st, path, err);
    unload(&st);
    return status;
}

fovea_status fv_safetensors_open(const char *folder, const char *file, fv_safetensors **out, fovea_error *err)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, file) >= PATH_MAX)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: %s", file, strerror(ENAMETOOLONG));
    fv_safetensors *st = calloc(1, sizeof *st);
    if (!st)
        return fv_fail_memory(err);
    (void)snprintf(st->file, sizeof st->file, "%s", file);
    fovea_error why;
    const fovea_status status = load(st, path, &why);
    if (status != FOVEA_OK) {
        fv_safetensors_close(st);
        return fv_fail(err, status, "%s: %s", file, why.message);
    }
    *out = st;
    return FOVEA_OK;
}

void fv_safetensors_close(fv_safetensors *st)
{
    if (st)
        unload(st);
    free(st);
}

const char *fv_safetensors_file(const fv_safetensors *st)
{
    return st->file;
}

json_t *fv_safetensors_header(const fv_safetensors *st)
{
    return st->header;
}

void fv_safetensors_evict(const fv_safetensors *st)
{
    madvise(st->mapping, st->bytes, MADV_DONTNEED);
}

static bool parse_dtype(const char *name, fv_dtype *dtype)
{
    static const char *const names[] = {[FV_F32] = "F32", [FV_F16] = "F16", [FV_BF16] = "BF16"};
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *dtype = (fv_dtype)i;
            return true;
        }
    }
    return false;
}

static size_t rank_of(const fv_shape *shape)
{
    size_t rank = 0;
    while (rank < FV_MAX_RANK && shape->dims[rank])
        rank++;
    return rank;
}

/* If the shapes match, this also stores the number of elements. */
static bool match_shape(const json_t *dims, const fv_shape *shape, size_t *count)
{
    const size_t rank = rank_of(shape);
    *count = 1;
    for (size_t i = 0; i < rank; i++) {
        if (json_integer_value(json_array_get(dims, i)) != shape->dims[i])
            return false;
        *count *= (size_t)shape->dims[i];
    }
    return json_array_size(dims) == rank;
}

static fovea_status reject_shape(const fv_safetensors *st, const char *name, const json_t *dims,
                                 const fv_shape *shape, fovea_error *err)
{
    char expected[FV_MAX_RANK * 16] = "";
    for (size_t i = 0, at = 0; i < rank_of(shape); i++)
        at += (size_t)snprintf(expected + at, sizeof expected - at, "%s%d", i ? ", " : "", shape->dims[i]);
    char *found = json_dumps(dims, JSON_ENCODE_ANY);
    fv_error_set(err, FOVEA_BAD_REQUEST, "%s: tensor %s has shape %.80s; expected [%s] from config.json",
                 st->file, name, found ? found : "?", expected);
    free(found);
    return FOVEA_BAD_REQUEST;
}

fv_tensor fv_safetensors_peek(const fv_safetensors *st, const char *name)
{
    const json_t *entry = json_object_get(st->header, name), *dims = json_object_get(entry, "shape");
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    fv_tensor claim = {.type = type ? type : ""};
    for (size_t i = 0; i < FV_MAX_RANK; i++) {
        const json_int_t size = json_integer_value(json_array_get(dims, i));
        claim.shape.dims[i] = (int)FV_CLAMP(size, 0, INT_MAX);
    }
    return claim;
}

fovea_status fv_safetensors_get(const fv_safetensors *st, const char *name, fv_shape shape, fv_tensor *tensor,
                                fovea_error *err)
{
    return fv_safetensors_get_typed(st, name, NULL, shape, tensor, err);
}

fovea_status fv_safetensors_get_typed(const fv_safetensors *st, const char *name, const char *type,
                                      fv_shape shape, fv_tensor *tensor, fovea_error *err)
{
    json_t *entry = json_object_get(st->header, name), *dims;
    const char *found;
    json_int_t begin, end;
    if (!entry)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: tensor %s is missing", st->file, name);
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &found, "shape", &dims, "data_offsets", &begin,
                    &end))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s: tensor %s is malformed; expected dtype, shape and data_offsets", st->file, name);

    fv_dtype dtype = FV_F32;
    size_t count;
    if (type ? strcmp(found, type) != 0 : !parse_dtype(found, &dtype))
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s: tensor %s is %.20s; expected %s", st->file, name, found,
                       type ? type : "F32, F16 or BF16");
    if (!match_shape(dims, &shape, &count))
        return reject_shape(st, name, dims, &shape, err);
    const size_t bytes = count * (type ? 1 : fv_dtype_size(dtype));
    if ((size_t)(end - begin) != bytes)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: tensor %s lies from %lld to %lld; expected %zu bytes",
                       st->file, name, (long long)begin, (long long)end, bytes);
    const char *kept_name = json_object_iter_key(json_object_iter_at(st->header, name));
    *tensor = (fv_tensor){kept_name, found, shape, st->mapping + st->data_start + begin, dtype, count, bytes};
    return FOVEA_OK;
}
