#include "clients/cli/store/shard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <zlib.h>

#include "clients/cli/request/files.h"

const char *fv_shard_name(int number, char name[FV_SHARD_NAME_SIZE])
{
    snprintf(name, FV_SHARD_NAME_SIZE, FV_SHARD_NAME, number);
    return name;
}

/* ---- Reading ---- */

fovea_status fv_shard_open(fv_shard *shard, const char *folder, int number, const char *dtype,
                           fovea_error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" FV_SHARD_NAME, folder, number);
    *shard = (fv_shard){number, .file = open(path, O_RDONLY | O_CLOEXEC)};
    struct stat info;
    if (shard->file < 0 && errno == ENOENT)
        return FOVEA_OK;
    if (shard->file < 0 || fstat(shard->file, &info)) {
        fv_error_set(err, FOVEA_INTERNAL, "cannot read %s: %s", path, strerror(errno));
        fv_shard_close(shard);
        return FOVEA_INTERNAL;
    }
    shard->stamp = fv_stamp_of(&info);
    fv_npy_matrix *matrix = &shard->matrix;
    shard->has_header = fv_npy_read_header(shard->file, dtype, matrix);
    if (!shard->has_header)
        *matrix = (fv_npy_matrix){.offset = FV_NPY_HEADER_BYTES};
    shard->intact =
        shard->has_header &&
        info.st_size == matrix->offset + matrix->rows * (int64_t)fovea_row_bytes(dtype, matrix->columns);
    return FOVEA_OK;
}

void fv_shard_close(fv_shard *shard)
{
    if (shard->file >= 0)
        close(shard->file);
    shard->file = -1;
}

uint32_t fv_record_crc(const fv_record *record, uint32_t header_crc, const void *rows)
{
    const uLong crc = crc32_z(header_crc, rows, (size_t)record->bytes);
    return (uint32_t)crc32_z(crc, record->hash, record->hashed ? FV_HASH_BYTES : 0);
}

void fv_record_add_hash(fv_record *record, const uint8_t hash[FV_HASH_BYTES])
{
    memcpy(record->hash, hash, FV_HASH_BYTES);
    record->hashed = true;
    record->crc = (uint32_t)crc32_z(record->crc, hash, FV_HASH_BYTES);
}

fovea_status fv_shard_read(const fv_shard *shard, const fv_record *record, uint32_t header_crc, void **rows,
                           fovea_error *err)
{
    *rows = NULL;
    if (record->offset + record->bytes > shard->stamp.size)
        return fv_fail(err, FOVEA_BAD_MEDIA, FV_SHARD_NAME " lacks the rows of %s", shard->number,
                       record->path);
    if (!(*rows = malloc((size_t)record->bytes)))
        return fv_fail_memory(err);
    const ssize_t got = fv_read_at(shard->file, *rows, (size_t)record->bytes, record->offset);
    if (got < 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot read " FV_SHARD_NAME ": %s", shard->number,
                       strerror(errno));
    if (got < record->bytes || (record->has_crc && fv_record_crc(record, header_crc, *rows) != record->crc))
        return fv_fail(err, FOVEA_BAD_MEDIA, "the rows of %s in " FV_SHARD_NAME " are damaged", record->path,
                       shard->number);
    return FOVEA_OK;
}

/* ---- Writing ---- */

fovea_status fv_new_shard_add(fv_new_shard *shard, fv_record *record, const void *rows, fovea_error *err)
{
    if (!shard->npy) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/" FV_SHARD_NAME, shard->folder, shard->number);
        FV_TRY(fv_npy_create(path, &shard->npy, err));
        shard->shape[1] = record->columns;
    }
    if (fovea_row_bytes(shard->dtype, record->columns) != fovea_row_bytes(shard->dtype, shard->shape[1]))
        return fv_fail(err, FOVEA_MISMATCH, "rows of %" PRId64 " values follow rows of %" PRId64,
                       record->columns, shard->shape[1]);
    FV_TRY(fv_npy_append(shard->npy, rows, (size_t)record->bytes, err));
    record->shard = shard->number;
    record->row = (int)shard->shape[0];
    record->offset = FV_NPY_HEADER_BYTES + shard->bytes;
    shard->shape[0] += record->rows;
    shard->bytes += record->bytes;
    return FOVEA_OK;
}

fovea_status fv_new_shard_finish(fv_new_shard *shard, fovea_error *err)
{
    if (!shard->npy)
        return FOVEA_OK;
    FV_TRY(fv_npy_commit(shard->npy, shard->dtype, 2, shard->shape, err));
    fv_npy_close(shard->npy);
    *shard = (fv_new_shard){shard->folder, shard->dtype, .number = shard->number + 1};
    return FOVEA_OK;
}
