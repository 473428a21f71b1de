#include "clients/cli/store/check.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/log.h"
#include "clients/cli/store/shard.h"

typedef struct checker {
    fv_manifest *manifest;
    const char *dtype;
    uint32_t header_crc;
    bool thorough;
    fv_check_result *result;
} checker;

size_t fv_end_of_shard(const fv_manifest *manifest, size_t first)
{
    size_t end = first;
    while (end < manifest->count &&
           (!fv_record_has_rows(manifest->at[end]) || manifest->at[end]->shard == manifest->at[first]->shard))
        end++;
    return end;
}

int64_t fv_rows_named(const fv_manifest *manifest, size_t first, size_t end)
{
    int64_t rows = 0;
    for (size_t i = first; i < end && rows >= 0; i++)
        if (fv_record_has_rows(manifest->at[i]))
            rows = manifest->at[i]->row == rows ? rows + manifest->at[i]->rows : -1;
    return rows;
}

/* ---- The order of the lines ---- */

static int by_place(const void *first, const void *second)
{
    const fv_record *a = *(fv_record *const *)first, *b = *(fv_record *const *)second;
    if ((a->kind == FV_EMBEDDED) != (b->kind == FV_EMBEDDED))
        return a->kind == FV_EMBEDDED ? -1 : 1;
    return a->shard != b->shard ? a->shard - b->shard : a->row - b->row;
}

static bool is_in_order(const fv_manifest *manifest)
{
    fv_record *const *previous = NULL;
    for (fv_record *const *at = manifest->at; at < manifest->at + manifest->count; at++) {
        if ((*at)->kind != FV_EMBEDDED)
            continue;
        if (previous && by_place(previous, at) > 0)
            return false;
        previous = at;
    }
    return true;
}

/* ---- One shard ---- */

/* A shard is begun when its first rows arrive, and a copy may keep the time at which it was finished. */
static int64_t earliest_time(const fv_shard *shard)
{
    struct statx info;
    if (statx(shard->file, "", AT_EMPTY_PATH, STATX_BTIME, &info) || !(info.stx_mask & STATX_BTIME))
        return shard->stamp.mtime_ns;
    return FV_MIN(shard->stamp.mtime_ns, fv_nanoseconds(info.stx_btime.tv_sec, info.stx_btime.tv_nsec));
}

/* Whether another of the records that follow claims the record's first row. */
static bool is_contested(const fv_manifest *manifest, size_t at, size_t end)
{
    const fv_record *record = manifest->at[at];
    while (++at < end && manifest->at[at]->kind != FV_EMBEDDED) {
    }
    return at < end && manifest->at[at]->row < record->row + record->rows;
}

/* `doubtful` says that the rows cannot be taken on trust. A line from release 0.1.0 gets its CRC here. */
static fovea_status verify(checker *self, const fv_shard *shard, fv_record *record, bool doubtful,
                           fovea_error *err)
{
    void *rows;
    const fovea_status status = fv_shard_read(shard, record, self->header_crc, &rows, err);
    record->lost = status == FOVEA_BAD_MEDIA || (!record->has_crc && doubtful);
    if (status == FOVEA_OK && record->has_crc) {
        self->result->proven++;
    } else if (status == FOVEA_OK && !doubtful) {
        record->crc = fv_record_crc(record, self->header_crc, rows);
        record->has_crc = self->manifest->outdated = true;
        record->embedded_ns = earliest_time(shard);
    }
    free(rows);
    return record->lost ? FOVEA_OK : status;
}

static fovea_status check_shard(checker *self, const fv_shard *shard, size_t first, size_t end,
                                fovea_error *err)
{
    fv_manifest *manifest = self->manifest;
    const bool suspect = self->thorough || !shard->intact || shard->stamp.ctime_ns >= manifest->written_ns ||
                         fv_rows_named(manifest, first, end) != shard->matrix.rows;
    size_t lost = 0;
    int claimed = 0, kept = 0; /* rows */
    for (size_t i = first; i < end; i++) {
        fv_record *record = manifest->at[i];
        if (record->kind != FV_EMBEDDED)
            continue;
        record->columns = shard->intact ? shard->matrix.columns : FV_MIN(record->columns, FV_NPY_MAX_COLUMNS);
        const int64_t row_bytes = (int64_t)fovea_row_bytes(self->dtype, record->columns);
        record->offset = shard->matrix.offset + record->row * row_bytes;
        record->bytes = record->rows * row_bytes;
        const bool doubtful = !shard->has_header || record->row < claimed || is_contested(manifest, i, end);
        claimed = record->row + record->rows;
        if (record->row < kept)
            record->lost = true;
        else if (suspect || !record->has_crc)
            FV_TRY(verify(self, shard, record, doubtful, err));
        if (record->lost)
            fv_manifest_drop(manifest, record);
        else
            kept = claimed;
        lost += record->lost;
    }
    if (lost || !shard->intact)
        fv_log(FV_LOG_WARNING, "%s/" FV_SHARD_NAME " is %s, which costs the rows of %zu files",
               manifest->folder, shard->number, shard->file < 0 ? "missing" : "damaged, or wrongly described",
               lost);
    self->result->lost += lost;
    return FOVEA_OK;
}

fovea_status fv_check_rows(fv_manifest *manifest, bool thorough, fv_check_result *result, fovea_error *err)
{
    checker self = {manifest, fv_header_text(manifest->header, "dtype"), fv_header_crc(manifest->header),
                    thorough, result};
    *result = (fv_check_result){0};
    if (!is_in_order(manifest)) {
        qsort(manifest->at, manifest->count, sizeof(fv_record *), by_place);
        manifest->outdated = true;
    }
    for (size_t first = 0, end; first < manifest->count; first = end) {
        end = first + 1;
        if (!fv_record_has_rows(manifest->at[first]))
            continue;
        end = fv_end_of_shard(manifest, first);
        fv_shard shard;
        FV_TRY(fv_shard_open(&shard, manifest->folder, manifest->at[first]->shard, self.dtype, err));
        const fovea_status status = check_shard(&self, &shard, first, end, err);
        fv_shard_close(&shard);
        FV_TRY(status);
    }
    return FOVEA_OK;
}
