#include "clients/cli/search/ranking.h"

#include <stdlib.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_lines(const fv_hit *a, const fv_hit *b)
{
    return a->at.line != b->at.line ? ORDER(a->at.line, b->at.line) : ORDER(a->other.line, b->other.line);
}

static int best_first(const void *first, const void *second)
{
    const fv_hit *a = first, *b = second;
    if (a->score != b->score)
        return ORDER(b->score, a->score);
    if (by_lines(a, b))
        return by_lines(a, b);
    return a->at.row != b->at.row ? ORDER(a->at.row, b->at.row) : ORDER(a->other.row, b->other.row);
}

static int by_file(const void *first, const void *second)
{
    return by_lines(first, second) ? by_lines(first, second) : best_first(first, second);
}

void fv_ranking_settle(fv_ranking *ranking)
{
    fv_hit *hits = ranking->hits;
    if (!ranking->count)
        return;
    qsort(hits, ranking->count, sizeof *hits, by_file);
    size_t kept = 1;
    for (size_t i = 1; i < ranking->count; i++)
        if (by_lines(&hits[i], &hits[kept - 1]))
            hits[kept++] = hits[i];
    qsort(hits, kept, sizeof *hits, best_first);
    ranking->count = FV_MIN(kept, ranking->top);
    if (ranking->count == ranking->top)
        ranking->floor = hits[ranking->top - 1].score;
}

fovea_status fv_ranking_add(fv_ranking *ranking, fv_hit hit, fovea_error *err)
{
    if (ranking->count == ranking->room) {
        fv_ranking_settle(ranking);
        ranking->room = FV_MAX(ranking->room, 2 * ranking->count + 2);
        fv_hit *grown = reallocarray(ranking->hits, ranking->room, sizeof *grown);
        if (!grown)
            return fv_fail_memory(err);
        ranking->hits = grown;
    }
    ranking->hits[ranking->count++] = hit;
    return FOVEA_OK;
}
