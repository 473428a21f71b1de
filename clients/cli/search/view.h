/* An index as it was at one moment, whatever a run does to it afterwards. It takes no lock, but holds the
 * files open. Its rows are numbered through all the shards, and include any that no line names. */
#ifndef FV_CLI_VIEW_H
#define FV_CLI_VIEW_H

#include "clients/cli/search/lines.h"
#include "clients/cli/store/shard.h"

typedef struct fv_view_shard {
    fv_shard shard;
    int64_t first_row, rows;
} fv_view_shard;

typedef struct fv_view {
    const char *folder;
    json_t *header;
    char *directory;
    fv_lines lines; /* the opening thread's */

    const char *dtype;
    int64_t columns, rows;
    size_t row_bytes;
    fv_view_shard *shards;
    size_t shard_count;
    bool damaged; /* so some files cannot be found */
} fv_view;

/* Close it even after a failure. */
fovea_status fv_view_open(fv_view *view, const char *folder, fovea_error *err);
void fv_view_close(fv_view *view);

/* The rest may be called from any thread. */

fv_lines fv_view_lines(const fv_view *view);

/* Some rows of one shard, mapped where they lie. Start from zero. */
typedef struct fv_row_window {
    const char *rows;
    int64_t first, end;
    void *mapping;
    size_t mapped_bytes;
} fv_row_window;

/* Moves the window to the rows from `first` to `end`, or to the end of their shard if that comes sooner. */
fovea_status fv_view_map(const fv_view *view, int64_t first, int64_t end, fv_row_window *window,
                         fovea_error *err);
void fv_row_window_close(fv_row_window *window);

/* A row, by the offset of its file's line and its place among that file's rows. */
typedef struct fv_row_owner {
    off_t line;
    int row;
} fv_row_owner;

/* False if no line names the row. */
bool fv_view_owner(const fv_view *view, fv_lines *lines, int64_t row, fv_row_owner *owner);

#endif
