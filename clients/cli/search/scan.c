#include "clients/cli/search/scan.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/cores.h"
#include "base/parallel.h"
#include "clients/cli/output/progress.h"
#include "clients/cli/search/vectors.h"

/* A thread maps one window at a time, which bounds its memory. A tile is the rows that are held against all
 * later ones. */
enum { WINDOW_BYTES = 4 << 20, TILE_ROWS = 1024 };

typedef struct scanner scanner;

typedef struct scan {
    fv_view *view;
    fv_row_decoder decoder;
    const float *query; /* null for pairs */
    int64_t window_rows, task_rows;
    _Atomic int64_t claimed; /* rows */
    scanner *scanners;
    fv_progress progress; /* the first scanner's */
} scan;

/* A thread's own. */
struct scanner {
    scan *shared;
    fv_ranking ranking;
    fv_lines lines, other_lines;
    fv_row_window window;
    float *decoded, *tile, *group;
};

/* Rows are asked for in order, and none from `end` on. *values lasts until the next call. */
static fovea_status fetch(scanner *self, int64_t row, int64_t end, const float **values, fovea_error *err)
{
    const scan *shared = self->shared;
    if (row < self->window.first || row >= self->window.end)
        FV_TRY(fv_view_map(shared->view, row, FV_MIN(row + shared->window_rows, end), &self->window, err));
    const char *stored = self->window.rows + (size_t)(row - self->window.first) * shared->decoder.row_bytes;
    *values = fv_row_decode(&shared->decoder, stored, self->decoded);
    return FOVEA_OK;
}

/* ---- Nearest rows ---- */

static fovea_status score_rows(scanner *self, int64_t first, int64_t end, fovea_error *err)
{
    const fv_view *view = self->shared->view;
    for (int64_t row = first; row < end; row++) {
        const float *values;
        FV_TRY(fetch(self, row, end, &values, err));
        fv_hit hit = {.score = fv_cosine(values, self->shared->query, view->columns)};
        if (hit.score >= self->ranking.floor && fv_view_owner(view, &self->lines, row, &hit.at))
            FV_TRY(fv_ranking_add(&self->ranking, hit, err));
    }
    return FOVEA_OK;
}

/* ---- Pairs. NaNs stand for the rows that a panel or a group lacks. ---- */

static void fill_with_nans(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = NAN;
}

static fovea_status compare(scanner *self, int64_t group_row, int64_t panel_row, const float *panel,
                            fovea_error *err)
{
    const fv_view *view = self->shared->view;
    float distances[FV_GROUP_ROWS][FV_PANEL_ROWS];
    const float limit = 2 * (1 - self->ranking.floor) + 1e-6f; /* more than a score's rounding */
    if (!fv_near_distances(self->group, panel, view->columns, limit, distances))
        return FOVEA_OK;
    for (int i = 0; i < FV_GROUP_ROWS; i++) {
        for (int j = 0; j < FV_PANEL_ROWS && panel_row + j < group_row + i; j++) {
            fv_hit hit = {.score = 1 - distances[i][j] / 2};
            if (hit.score >= self->ranking.floor &&
                fv_view_owner(view, &self->lines, group_row + i, &hit.at) &&
                fv_view_owner(view, &self->other_lines, panel_row + j, &hit.other) &&
                hit.at.line != hit.other.line)
                FV_TRY(fv_ranking_add(&self->ranking, hit, err));
        }
    }
    return FOVEA_OK;
}

static fovea_status pair_rows(scanner *self, int64_t first, int64_t end, fovea_error *err)
{
    const int64_t rows = self->shared->view->rows, columns = self->shared->view->columns;
    const float *values;
    fill_with_nans(self->tile, FV_ROUND_UP(end - first, FV_PANEL_ROWS) * columns);
    for (int64_t i = 0; i < end - first; i++) {
        FV_TRY(fetch(self, first + i, end, &values, err));
        const int64_t lane = i % FV_PANEL_ROWS;
        fv_write_unit(self->tile + (i - lane) * columns + lane, FV_PANEL_ROWS, values, columns);
    }
    for (int64_t row = first; row < rows; row += FV_GROUP_ROWS) {
        const int64_t count = FV_MIN(FV_GROUP_ROWS, rows - row);
        for (int64_t i = 0; i < count; i++) {
            FV_TRY(fetch(self, row + i, rows, &values, err));
            fv_write_unit(self->group + i * columns, 1, values, columns);
        }
        fill_with_nans(self->group + count * columns, (FV_GROUP_ROWS - count) * columns);
        for (int64_t panel = first; panel < FV_MIN(end, row + count); panel += FV_PANEL_ROWS)
            FV_TRY(compare(self, row, panel, self->tile + (panel - first) * columns, err));
    }
    if (self == self->shared->scanners && end < rows) {
        const double left = (double)(rows - end) / (double)rows;
        fv_progress_show(&self->shared->progress, 1 - left * left, "comparing %lld rows", (long long)rows);
    }
    return FOVEA_OK;
}

/* ---- Threads ---- */

static fovea_status work(void *context, int index, fovea_error *err)
{
    scan *shared = context;
    scanner *self = &shared->scanners[index];
    const size_t columns = (size_t)shared->view->columns;
    self->decoded = calloc(columns + 7, sizeof(float));
    self->group = calloc(FV_GROUP_ROWS * columns, sizeof(float));
    self->tile = shared->query ? NULL : calloc(TILE_ROWS * columns, sizeof(float));
    if (!self->decoded || !self->group || (!shared->query && !self->tile))
        return fv_fail_memory(err);
    const int64_t rows = shared->view->rows;
    for (int64_t first; (first = atomic_fetch_add(&shared->claimed, shared->task_rows)) < rows;)
        FV_TRY((shared->query ? score_rows : pair_rows)(self, first, FV_MIN(first + shared->task_rows, rows),
                                                        err));
    const fovea_error *failure =
        self->lines.error.status != FOVEA_OK ? &self->lines.error : &self->other_lines.error;
    return failure->status == FOVEA_OK ? FOVEA_OK : fv_fail(err, failure->status, "%s", failure->message);
}

static void free_scanner(scanner *self)
{
    fv_lines_free(&self->lines);
    fv_lines_free(&self->other_lines);
    free(self->ranking.hits);
    fv_row_window_close(&self->window);
    free(self->decoded);
    free(self->tile);
    free(self->group);
}

static fovea_status run_scanners(scan *self, int threads, fv_ranking *ranking, fovea_error *err)
{
    const fv_lines lines = fv_view_lines(self->view);
    for (int i = 0; i < threads; i++)
        self->scanners[i] = (scanner){self, *ranking, .lines = lines, .other_lines = lines};
    fovea_status status = fv_parallel_try(threads, threads, work, self, err);
    fv_progress_clear(&self->progress);
    for (scanner *done = self->scanners; done < self->scanners + threads; done++) {
        for (size_t i = 0; i < done->ranking.count && status == FOVEA_OK; i++)
            status = fv_ranking_add(ranking, done->ranking.hits[i], err);
        self->view->damaged |= done->lines.damaged || done->other_lines.damaged;
        free_scanner(done);
    }
    fv_ranking_settle(ranking);
    return status;
}

static fovea_status run(fv_view *view, const float *query, int threads, fv_ranking *ranking, fovea_error *err)
{
    if (!view->rows)
        return FOVEA_OK;
    scan self = {view, .query = query, .window_rows = FV_DIV_UP(WINDOW_BYTES, (int64_t)view->row_bytes)};
    self.task_rows = query ? self.window_rows : TILE_ROWS;
    threads = threads ? threads : fv_usable_cores();
    threads = (int)FV_MIN(threads, FV_DIV_UP(view->rows, self.task_rows));
    self.scanners = calloc((size_t)threads, sizeof *self.scanners);
    const fovea_status status =
        self.scanners && fv_row_decoder_init(&self.decoder, view->dtype, view->columns)
            ? run_scanners(&self, threads, ranking, err)
            : fv_fail_memory(err);
    free(self.decoder.table);
    free(self.scanners);
    return status;
}

fovea_status fv_scan_nearest(fv_view *view, const float *query, int threads, fv_ranking *ranking,
                             fovea_error *err)
{
    return run(view, query, threads, ranking, err);
}

fovea_status fv_scan_pairs(fv_view *view, int threads, fv_ranking *ranking, fovea_error *err)
{
    return run(view, NULL, threads, ranking, err);
}
