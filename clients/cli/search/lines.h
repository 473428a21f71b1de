/* Finds the line that names a row, by bisecting the manifest's file. A search so reads a few hundred lines,
 * however many there are. */
#ifndef FV_CLI_LINES_H
#define FV_CLI_LINES_H

#include "clients/cli/store/record.h"

/* Fill in the first three members, and give each thread its own. */
typedef struct fv_lines {
    int file;
    off_t first, end; /* of the records */

    fv_record record; /* the line that was found last */
    off_t offset, next;
    char *text;
    size_t room;
    bool damaged;      /* it came across a line that is */
    fovea_error error; /* the first failure to read; nothing is found after one */
} fv_lines;

/* Reads up to the next newline into lines->text. Returns the length with it, or 0 if there is none. */
size_t fv_lines_read(fv_lines *lines, off_t offset);
/* Moves to the first line with rows that starts at `offset` or after. */
bool fv_lines_go_to(fv_lines *lines, off_t offset);
/* Moves to the line that names this row, or else to the first that names a later one. */
bool fv_lines_seek(fv_lines *lines, int shard, int64_t row);
void fv_lines_free(fv_lines *lines);

static inline bool fv_record_names(const fv_record *record, int shard, int64_t row)
{
    return record->path && record->shard == shard && row >= record->row && row < record->row + record->rows;
}

#endif
