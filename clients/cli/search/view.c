#include "clients/cli/search/view.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "clients/cli/grow.h"
#include "clients/cli/store/header.h"
#include "clients/cli/store/path.h"

enum { ATTEMPTS = 100 };

/* ---- Opening ---- */

static fovea_status add_shard(fv_view *self, int number, fovea_error *err)
{
    fv_view_shard *grown = fv_grow(self->shards, self->shard_count, sizeof *grown);
    if (!grown)
        return fv_fail_memory(err);
    self->shards = grown;
    fv_view_shard *added = &grown[self->shard_count];
    FV_TRY(fv_shard_open(&added->shard, self->folder, number, self->dtype, err));
    self->shard_count++;
    const fv_npy_matrix *matrix = &added->shard.matrix;
    const bool fits =
        added->shard.has_header && fovea_row_bytes(self->dtype, matrix->columns) == self->row_bytes;
    const int64_t present = FV_MAX(added->shard.stamp.size - matrix->offset, 0) / (int64_t)self->row_bytes;
    added->first_row = self->rows;
    added->rows = fits ? FV_MIN(matrix->rows, present) : 0;
    self->rows += added->rows;
    self->damaged |= !fits || !added->shard.intact;
    return FOVEA_OK;
}

static fovea_status open_files(fv_view *self, const char *path, struct stat *opened, fovea_error *err)
{
    fv_lines *lines = &self->lines;
    lines->file = open(path, O_RDONLY | O_CLOEXEC);
    if (lines->file < 0 || fstat(lines->file, opened))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s is no index: cannot read %s: %s", self->folder, path,
                       strerror(errno));
    lines->end = opened->st_size;
    lines->first = (off_t)fv_lines_read(lines, 0);
    FV_TRY(fv_header_parse(lines->text, (size_t)lines->first, self->folder, &self->header, err));
    if (!(self->directory = fv_json_get_path(self->header, "directory")))
        return fv_fail(err, FOVEA_BAD_REQUEST, "the directory in %s is damaged", path);
    self->dtype = fv_header_text(self->header, "dtype");

    for (int shard = 0; fv_lines_seek(lines, shard, 0) && lines->record.shard >= shard; shard++) {
        if (!self->columns) {
            self->columns = FV_MIN(lines->record.columns, FV_NPY_MAX_COLUMNS);
            self->row_bytes = fovea_row_bytes(self->dtype, self->columns);
        }
        shard = lines->record.shard;
        FV_TRY(add_shard(self, shard, err));
    }
    if (lines->error.status != FOVEA_OK)
        return fv_fail(err, lines->error.status, "%s", lines->error.message);
    return FOVEA_OK;
}

/* A run gives a shard's name to other rows only after it has replaced the manifest that used the name. So if
 * the manifest is still the same file once the shards are open, they are the ones that it means. */
fovea_status fv_view_open(fv_view *view, const char *folder, fovea_error *err)
{
    fv_path_buffer path;
    snprintf(path.text, sizeof path.text, "%s/" FV_MANIFEST_NAME, folder);
    *view = (fv_view){.lines.file = -1};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        fv_view_close(view);
        *view = (fv_view){.folder = folder};
        struct stat opened, now;
        FV_TRY(open_files(view, path.text, &opened, err));
        if (!stat(path.text, &now) && now.st_ino == opened.st_ino)
            return FOVEA_OK;
    }
    return fv_fail(err, FOVEA_BUSY, "%s changes faster than it can be opened: try again", folder);
}

void fv_view_close(fv_view *view)
{
    for (size_t i = 0; i < view->shard_count; i++)
        fv_shard_close(&view->shards[i].shard);
    if (view->lines.file >= 0)
        close(view->lines.file);
    fv_lines_free(&view->lines);
    json_decref(view->header);
    free(view->shards);
    free(view->directory);
}

/* ---- Reading ---- */

fv_lines fv_view_lines(const fv_view *view)
{
    return (fv_lines){.file = view->lines.file, .first = view->lines.first, .end = view->lines.end};
}

static int row_against(const void *row, const void *shard)
{
    const fv_view_shard *part = shard;
    const int64_t within = *(const int64_t *)row - part->first_row;
    return within < 0 ? -1 : within >= part->rows;
}

static const fv_view_shard *shard_of(const fv_view *self, int64_t row)
{
    return bsearch(&row, self->shards, self->shard_count, sizeof *self->shards, row_against);
}

void fv_row_window_close(fv_row_window *window)
{
    if (window->mapping)
        munmap(window->mapping, window->mapped_bytes);
    *window = (fv_row_window){0};
}

fovea_status fv_view_map(const fv_view *view, int64_t first, int64_t end, fv_row_window *window,
                         fovea_error *err)
{
    fv_row_window_close(window);
    const fv_view_shard *part = shard_of(view, first);
    end = FV_MIN(end, part->first_row + part->rows);
    const off_t offset = part->shard.matrix.offset + (first - part->first_row) * (int64_t)view->row_bytes;
    const off_t lead = offset % sysconf(_SC_PAGESIZE);
    const size_t bytes = (size_t)lead + (size_t)(end - first) * view->row_bytes;
    char *mapping = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, part->shard.file, offset - lead);
    if (mapping == MAP_FAILED)
        return fv_fail(err, FOVEA_INTERNAL, "cannot map %s/" FV_SHARD_NAME ": %s", view->folder,
                       part->shard.number, strerror(errno));
    *window = (fv_row_window){mapping + lead, first, end, mapping, bytes};
    return FOVEA_OK;
}

bool fv_view_owner(const fv_view *view, fv_lines *lines, int64_t row, fv_row_owner *owner)
{
    const fv_view_shard *part = shard_of(view, row);
    const int64_t within = row - part->first_row;
    if (!fv_lines_seek(lines, part->shard.number, within) ||
        !fv_record_names(&lines->record, part->shard.number, within))
        return false;
    *owner = (fv_row_owner){lines->offset, (int)(within - lines->record.row)};
    return true;
}
