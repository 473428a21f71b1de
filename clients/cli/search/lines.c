#include "clients/cli/search/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "clients/cli/request/files.h"

enum { USUAL_LINE_BYTES = 512 };

size_t fv_lines_read(fv_lines *lines, off_t offset)
{
    for (size_t wanted = USUAL_LINE_BYTES; lines->error.status == FOVEA_OK && offset < lines->end;
         wanted *= 4) {
        char *text = wanted < lines->room ? lines->text : realloc(lines->text, wanted + 1);
        if (text) {
            lines->text = text;
            lines->room = FV_MAX(lines->room, wanted + 1);
        }
        const ssize_t got =
            text ? fv_read_at(lines->file, text, FV_MIN(wanted, (size_t)(lines->end - offset)), offset) : -1;
        if (got < 0) {
            fv_error_set(&lines->error, FOVEA_INTERNAL, "cannot read the manifest: %s", strerror(errno));
            break;
        }
        char *newline = memchr(text, '\n', (size_t)got);
        if (newline) {
            newline[1] = '\0';
            return (size_t)(newline + 1 - text);
        }
        if ((size_t)got < wanted)
            break;
    }
    return 0;
}

static bool go_to_before(fv_lines *self, off_t offset, off_t limit)
{
    for (size_t length; offset < limit && (length = fv_lines_read(self, offset)); offset += (off_t)length) {
        fv_record record;
        fovea_error error;
        const fovea_status status = fv_record_parse(&record, self->text, length, &error);
        if (status == FOVEA_OK && record.kind == FV_EMBEDDED) {
            fv_record_clear(&self->record);
            self->record = record;
            self->offset = offset;
            self->next = offset + (off_t)length;
            return true;
        }
        fv_record_clear(&record);
        if (status == FOVEA_BAD_MEDIA)
            self->damaged = true;
        else if (status != FOVEA_OK)
            self->error = error;
    }
    return false;
}

bool fv_lines_go_to(fv_lines *lines, off_t offset)
{
    return go_to_before(lines, offset, lines->end);
}

static bool ends_before(const fv_record *record, int shard, int64_t row)
{
    return record->shard != shard ? record->shard < shard : record->row + record->rows <= row;
}

bool fv_lines_seek(fv_lines *lines, int shard, int64_t row)
{
    if (fv_record_names(&lines->record, shard, row))
        return true;
    /* Rows mostly come in order, so the next line is tried first. */
    bool onward = lines->record.path && ends_before(&lines->record, shard, row);
    off_t low = onward ? lines->next : lines->first, high = lines->end, later = -1;
    for (; low < high; onward = false) {
        const off_t middle = onward ? low : low + (high - low) / 2;
        const size_t rest = middle == low ? 1 : fv_lines_read(lines, middle - 1); /* of the line before */
        if (!rest || !go_to_before(lines, middle - 1 + (off_t)rest, high)) {
            high = middle;
        } else if (ends_before(&lines->record, shard, row)) {
            low = lines->next;
        } else if (fv_record_names(&lines->record, shard, row)) {
            return true;
        } else {
            later = lines->offset;
            high = middle;
        }
    }
    return later >= 0 && fv_lines_go_to(lines, later);
}

void fv_lines_free(fv_lines *lines)
{
    fv_record_clear(&lines->record);
    free(lines->text);
}
