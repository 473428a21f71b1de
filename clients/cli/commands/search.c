#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/output/print.h"
#include "clients/cli/request/remote.h"
#include "clients/cli/search/hits.h"
#include "clients/cli/search/scan.h"
#include "clients/cli/search/sheet.h"
#include "clients/cli/store/header.h"

enum { DEFAULT_TOP = 10, DEFAULT_PAIRS = 1000 };
static const double DUPLICATE_SCORE = 0.9;

static struct {
    fv_search_query query;
    const char *html;
    int64_t top;
    double min_score;
    bool duplicates, as_json;
} given = {.min_score = -INFINITY};

static const fv_flag flags[] = {
    {"like", "FILE", "find what looks like this picture or video", .text = &given.query.like},
    {"text", "WORDS", "find what these words describe, in an index by CLIP or SigLIP",
     .text = &given.query.text},
    {"duplicates", NULL, "find pairs of files that look nearly the same", .on = &given.duplicates},
    {"top", "N", "the most hits to give (default 10, or 1000 pairs)", .integer = &given.top,
     .allowed = {FV_WHOLE, 1, 100000000}},
    {"min-score", "COSINE", "the lowest score to give (default none, or 0.9 for pairs)",
     .real = &given.min_score, .allowed = {FV_RATE, -1, 1}},
    {"json", NULL, "print a line of JSON for each hit", .on = &given.as_json},
    {"html", "FILE", "also write a contact sheet", .text = &given.html},
    {0},
};

typedef struct search {
    fv_view view;
    fv_ranking ranking;
    json_t *hits; /* for the sheet */
} search;

static fovea_status find(search *self, const fv_invocation *call, fovea_error *err)
{
    fv_view *view = &self->view;
    const char *output = fv_header_text(view->header, "output");
    if (strcmp(output, "pooled") != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%s holds %s, and only pooled vectors can be searched",
                       view->folder, output);
    const int threads = (int)call->config.threads;
    if (given.duplicates) {
        self->ranking =
            (fv_ranking){.top = (size_t)(given.top ? given.top : DEFAULT_PAIRS),
                         .floor = (float)(isinf(given.min_score) ? DUPLICATE_SCORE : given.min_score)};
        return fv_scan_pairs(view, threads, &self->ranking, err);
    }
    if (!view->rows)
        return FOVEA_OK;
    self->ranking =
        (fv_ranking){.top = (size_t)(given.top ? given.top : DEFAULT_TOP), .floor = (float)given.min_score};
    FV_TRY(fv_search_query_embed(&given.query, view, call, err));
    return fv_scan_nearest(view, given.query.vector, threads, &self->ranking, err);
}

static fovea_status print_hits(search *self, fovea_error *err)
{
    for (size_t i = 0; i < self->ranking.count; i++) {
        json_t *hit = fv_hit_json(&self->view, &self->ranking.hits[i]);
        if (!hit || (given.html && json_array_append(self->hits, hit))) {
            json_decref(hit);
            return fv_fail(err, FOVEA_INTERNAL, "cannot read a hit's line, or out of host memory");
        }
        if (given.as_json)
            fv_print_json(json_incref(hit), err);
        else
            fv_hit_print(hit);
        json_decref(hit);
    }
    fflush(stdout);
    if (!self->ranking.count)
        fv_say("found nothing");
    else if (given.duplicates && !given.top && self->ranking.count == DEFAULT_PAIRS)
        fv_say("these are the best %d pairs, and there may be more: see --top", DEFAULT_PAIRS);
    return FOVEA_OK;
}

static fovea_status write_sheet(const search *self, int threads, fovea_error *err)
{
    FILE *page = fopen(given.html, "we");
    const fovea_status status =
        page ? fv_sheet_write(page, &self->view, &given.query, self->hits, threads, err) : FOVEA_OK;
    if (!page || (ferror(page) | fclose(page)))
        return fv_fail(err, FOVEA_INTERNAL, "cannot write %s: %s", given.html, strerror(errno));
    return status;
}

static fovea_status search_index(search *self, const fv_invocation *call, fovea_error *err)
{
    if (call->operands.count != 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "name one index, not %d; a text of several words needs quotes",
                       call->operands.count);
    if (!!given.query.like + !!given.query.text + given.duplicates != 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give one of --like FILE, --text WORDS and --duplicates");
    FV_TRY(fv_view_open(&self->view, *call->operands.at, err));
    FV_TRY(find(self, call, err));
    FV_TRY(print_hits(self, err));
    return given.html ? write_sheet(self, (int)call->config.threads, err) : FOVEA_OK;
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    search self = {.view.lines.file = -1, .hits = json_array()};
    given.query.seconds = -1;
    const fovea_status status = search_index(&self, call, err);
    const bool damaged = status == FOVEA_OK && (self.view.damaged || self.view.lines.damaged);
    if (damaged)
        fv_log(FV_LOG_WARNING, "%s is damaged, so files may be missing here: `fovea index` repairs it",
               self.view.folder);
    json_decref(self.hits);
    free(self.ranking.hits);
    free(given.query.vector);
    fv_view_close(&self.view);
    return damaged ? FV_EXIT_SKIPPED : fv_exit_for(status);
}

const fv_command fv_search_command = {
    .name = "search",
    .summary = "search an index by picture, by words or for near-duplicates",
    .synopsis = "INDEX (--like FILE | --text WORDS | --duplicates) [--model M | --server ENDPOINT]",
    .about =
        "Compares with every row of the index, and prints each hit's cosine and path, best first. A video "
        "counts once, with the time of its best frame. The model is the index's own unless another source of "
        "it is given, and --duplicates needs none.\n"
        "Exits 0, or 3 if it found part of the index damaged, or 1 if it failed.",
    .examples = {"fovea search index --text 'a fox in the snow'",
                 "fovea search index --like photo.jpg --top 40 --html similar.html",
                 "fovea search index --duplicates --json"},
    .groups = {{"Options", flags}, {"Connection", fv_remote_flags}},
    .settings = FV_ENGINE_SETTINGS,
    .takes_operands = true,
    .run = run,
};
