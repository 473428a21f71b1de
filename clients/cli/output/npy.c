#include "clients/cli/output/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <fovea/fovea.h>

#include "base/choice.h"
#include "protocol/request.h"

/* Room for any shape, so that the header can be written last. */
enum { HEADER_BYTES = 192, MAGIC_BYTES = 10 };

struct fv_npy {
    FILE *file;
    char *path, *partial;
    bool committed;
};

static fovea_status failure(const char *path, fovea_error *err)
{
    return fv_fail(err, FOVEA_INTERNAL, "cannot write %s: %s", path, strerror(errno));
}

fovea_status fv_npy_create(const char *path, fv_npy **npy, fovea_error *err)
{
    fv_npy *self = calloc(1, sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    self->path = strdup(path);
    if (asprintf(&self->partial, "%s" FV_PARTIAL_SUFFIX, path) < 0)
        self->partial = NULL;
    if (self->path && self->partial)
        self->file = fopen(self->partial, "wbe");
    if (!self->file || fseek(self->file, HEADER_BYTES, SEEK_SET)) {
        const fovea_status status = failure(path, err);
        fv_npy_close(self);
        return status;
    }
    *npy = self;
    return FOVEA_OK;
}

fovea_status fv_npy_append(fv_npy *npy, const void *data, size_t bytes, fovea_error *err)
{
    return !bytes || fwrite(data, bytes, 1, npy->file) == 1 ? FOVEA_OK : failure(npy->path, err);
}

static bool write_header(FILE *file, fovea_dtype dtype, int rank, const int64_t *shape)
{
    static const char *const types[] = {
        [FOVEA_F32] = "'<f4'",  [FOVEA_F16] = "'<f2'", [FOVEA_BF16] = "'<u2'",
        [FOVEA_INT8] = "'|i1'", [FOVEA_FP8] = "'|u1'", [FOVEA_BINARY] = "'|u1'"};
    static const uint8_t magic[MAGIC_BYTES] = {
        0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_BYTES - MAGIC_BYTES};
    if (fseek(file, 0, SEEK_SET) || fwrite(magic, sizeof magic, 1, file) != 1)
        return false;
    const bool records = dtype == FOVEA_INT8 || dtype == FOVEA_FP8;
    const int64_t columns = shape[rank - 1];
    if (records)
        fprintf(file, "{'descr': [('values', %s, (%" PRId64 ",)), ('scale', '<f4')]", types[dtype], columns);
    else
        fprintf(file, "{'descr': %s", types[dtype]);
    fputs(", 'fortran_order': False, 'shape': (", file);
    for (int i = 0; i + 1 < rank; i++)
        fprintf(file, "%" PRId64 ", ", shape[i]);
    if (!records)
        fprintf(file, "%" PRId64 ",", dtype == FOVEA_BINARY ? FV_DIV_UP(columns, 8) : columns);
    fprintf(file, "%-*s\n", (int)(HEADER_BYTES - 1 - ftell(file)), "), }");
    return !ferror(file);
}

fovea_status fv_npy_commit(fv_npy *npy, const char *dtype, int rank, const int64_t *shape, fovea_error *err)
{
    const fovea_dtype type = (fovea_dtype)fv_choice_index(FV_WIRE_DTYPES, dtype);
    if (!write_header(npy->file, type, rank, shape) || fflush(npy->file) || fsync(fileno(npy->file)) ||
        rename(npy->partial, npy->path))
        return failure(npy->path, err);
    npy->committed = true;
    return FOVEA_OK;
}

void fv_npy_close(fv_npy *npy)
{
    if (!npy)
        return;
    if (npy->file) {
        fclose(npy->file);
        if (!npy->committed && npy->partial)
            unlink(npy->partial);
    }
    free(npy->path);
    free(npy->partial);
    free(npy);
}

int64_t fv_npy_rows(const char *path)
{
    static const char key[] = "'shape': (";
    char header[HEADER_BYTES + 1] = "";
    FILE *file = fopen(path, "rbe");
    if (!file)
        return -1;
    const char *shape = fread(header, HEADER_BYTES, 1, file) == 1 ? strstr(header + MAGIC_BYTES, key) : NULL;
    fclose(file);
    return shape ? strtoll(shape + strlen(key), NULL, 10) : -1;
}
