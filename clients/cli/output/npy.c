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

enum { HEADER_BYTES = FV_NPY_HEADER_BYTES, MAGIC_BYTES = 10, LENGTH_AT = 8 };

static const uint8_t magic[MAGIC_BYTES] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_BYTES - MAGIC_BYTES};
static const char *const types[] = {[FOVEA_F32] = "'<f4'",  [FOVEA_F16] = "'<f2'", [FOVEA_BF16] = "'<u2'",
                                    [FOVEA_INT8] = "'|i1'", [FOVEA_FP8] = "'|u1'", [FOVEA_BINARY] = "'|u1'"};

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

/* Matches `pattern` at *text, where '#' stands for the next of `numbers`. Spaces and commas do not count. */
static bool match(const char **text, const char *pattern, int64_t *const *numbers)
{
    for (; *pattern; pattern++) {
        *text += strspn(*text, " ,");
        if (*pattern == '#') {
            char *end;
            **numbers++ = strtoll(*text, &end, 10);
            *text = end;
        } else if (**text == *pattern) {
            ++*text;
        } else {
            return false;
        }
    }
    return true;
}

bool fv_npy_read_header(int file, const char *dtype, fv_npy_matrix *matrix)
{
    const int type = fv_choice_index(FV_WIRE_DTYPES, dtype);
    char header[HEADER_BYTES + 1] = "";
    if (type < 0 || pread(file, header, HEADER_BYTES, 0) < MAGIC_BYTES ||
        memcmp(header, magic, LENGTH_AT) != 0)
        return false;
    *matrix = (fv_npy_matrix){.offset = MAGIC_BYTES + (uint8_t)header[LENGTH_AT]};
    const bool records = type == FOVEA_INT8 || type == FOVEA_FP8;
    const char *text = header + MAGIC_BYTES;
    int64_t *const shape[] = {&matrix->rows, &matrix->columns};
    if (header[LENGTH_AT + 1] || !match(&text, records ? "{'descr':[('values'" : "{'descr':", shape) ||
        !match(&text, types[type], shape) || (records && !match(&text, "(#))('scale''<f4')]", shape + 1)) ||
        !match(&text, "'fortran_order':False'shape':", shape) ||
        !match(&text, records ? "(#)}" : "(##)}", shape))
        return false;
    text += strspn(text, " ");
    if (*text != '\n' || text + 1 != header + matrix->offset || matrix->offset % 16 || matrix->rows < 0 ||
        matrix->rows > INT32_MAX || matrix->columns < 1 || matrix->columns > FV_NPY_MAX_COLUMNS)
        return false;
    matrix->columns *= type == FOVEA_BINARY ? 8 : 1;
    return true;
}
