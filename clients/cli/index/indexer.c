#include "clients/cli/index/indexer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sodium.h>

#include "clients/cli/index/absence.h"
#include "clients/cli/index/workers.h"
#include "clients/cli/output/print.h"
#include "clients/cli/request/model.h"

enum { MAX_CONCURRENCY = 64 };

static struct {
    int64_t concurrency, shard_files;
    bool retry_skipped, verify;
} given = {.concurrency = 4, .shard_files = 16384};

const fv_flag fv_indexer_flags[] = {
    {"retry-skipped", NULL, "try again the files that earlier runs skipped, even if they have not changed",
     .on = &given.retry_skipped},
    {"verify", NULL, "trust no timestamp: read every file and row, and compare it with its checksum",
     .on = &given.verify},
    {"concurrency", "N", "requests in flight, of up to 64 files each (default 4)",
     .integer = &given.concurrency, .allowed = {FV_WHOLE, 1, MAX_CONCURRENCY}},
    {"shard-files", "N", "files in a shard, which also ends at 256 MiB or after a minute (default 16384)",
     .integer = &given.shard_files, .allowed = {FV_WHOLE, 1, 1 << 20}},
    {0},
};

typedef struct indexer {
    const fv_index_plan *plan;
    fv_request_flags request;
    fv_places places;
    fv_store store;
    fv_listing listing;
    fv_survey survey;
    json_t *header; /* of the vectors that this run would make */

    fv_provider provider;
    fv_embedder *embedders[MAX_CONCURRENCY];
    int embedder_count;
} indexer;

/* ---- The model ---- */

static fovea_status make_header(indexer *self, const fv_origin *origin, fovea_error *err)
{
    json_decref(self->header);
    self->header = fv_header_make(&self->request, origin, self->places.cwd);
    return self->header ? FOVEA_OK : fv_fail_memory(err);
}

static fovea_status open_embedders(indexer *self, int64_t count, fovea_error *err)
{
    for (; self->embedder_count < count; self->embedder_count++)
        FV_TRY(fv_embedder_open(&self->provider, &self->embedders[self->embedder_count], err));
    return FOVEA_OK;
}

/* A plan for an empty file, or for one word, checks the options and gives their fingerprint, before anything
 * is written. */
static fovea_status ask_the_model(indexer *self, fovea_error *err)
{
    FV_TRY(fv_provider_open(&self->provider, self->plan->remote,
                            fv_options_for(&self->plan->call->config, &self->request), err));
    FV_TRY(open_embedders(self, 1, err));
    const bool text = fv_request_is_text(&self->request);
    const fovea_file trial = {"a", text ? 1 : 0};
    fovea_query_item item;
    fovea_query query = fv_request_flags_apply(&self->request, &trial, 1, &item);
    query.plan = true;
    const fovea_reply *reply;
    FV_TRY(fv_embedder_run(*self->embedders, &query, NULL, NULL, &reply, err));
    const fovea_error *error = &reply->items->error;
    if (error->status == FOVEA_BAD_REQUEST || (text && error->status != FOVEA_OK))
        return fv_fail(err, error->status, "%s", error->message);
    const fv_embedder_info *model = fv_embedder_describe(*self->embedders);
    const bool logits = !strcmp(query.output, "logits");
    const fv_origin origin = {model->model, reply->fingerprint, reply->numerics,
                              text ? model->text_fingerprint : NULL,
                              logits ? model->classifier_fingerprint : NULL};
    return make_header(self, &origin, err);
}

/* Most reruns find nothing to read, and loading the model would be most of their time. */
static bool model_can_wait(const indexer *self)
{
    const fv_config *config = &self->plan->call->config;
    const json_t *header = self->store.manifest.header;
    return self->plan->follow && !self->plan->remote && !config->precision &&
           !self->request.query.fingerprint && !strcmp(config->model, fv_header_text(header, "model"));
}

static fovea_status settle_the_kind(indexer *self, fovea_error *err)
{
    const json_t *stored = self->store.manifest.header;
    if (self->plan->follow && !json_is_false(json_object_get(stored, "normalize")))
        self->request.query.normalize = true;
    const fv_origin as_stored = {"", fv_header_text(stored, "fingerprint"), "",
                                 .text_fingerprint =
                                     json_string_value(json_object_get(stored, "text_fingerprint"))};
    if (model_can_wait(self))
        FV_TRY(make_header(self, &as_stored, err));
    else
        FV_TRY(ask_the_model(self, err));
    return fv_store_adopt(&self->store, self->header, given.verify, err);
}

static fovea_status get_ready(indexer *self, fovea_error *err)
{
    if (!self->embedder_count && (self->survey.task_count || self->store.lost)) {
        FV_TRY(ask_the_model(self, err));
        FV_TRY(fv_header_compare(self->store.manifest.header, self->header, self->plan->folder, err));
    }
    return open_embedders(self, FV_MIN(given.concurrency, (int64_t)self->survey.task_count), err);
}

/* ---- The run ---- */

/* Unless the index began with `salvage`, its files may have been skipped for the lack of it. */
static bool may_salvage_more(const indexer *self)
{
    const json_t *options = json_object_get(self->store.manifest.header, "options");
    return self->request.query.salvage && !json_object_get(options, "salvage");
}

/* The lock comes before the listing, which is then no older than any record. */
static fovea_status look(indexer *self, fovea_error *err)
{
    const fv_index_plan *plan = self->plan;
    const fv_words *paths = &plan->call->operands;
    FV_TRY(fv_store_open(&self->store, plan->folder, plan->follow, err));
    if (!getcwd(self->places.cwd, sizeof self->places.cwd))
        return fv_fail(err, FOVEA_INTERNAL, "cannot tell the current folder: %s", strerror(errno));
    fv_walk_rules rules = plan->rules;
    rules.once = true;
    rules.output = plan->folder;
    FV_TRY(fv_walk(paths, &rules, &self->listing, err));
    if (!plan->follow || !self->store.manifest.header)
        FV_TRY(fv_files_expect_some(&self->listing.files, paths, err));
    FV_TRY(settle_the_kind(self, err));
    FV_TRY(fv_places_find_base(&self->places, &self->store.manifest, paths, err));

    self->survey = (fv_survey){&self->listing,
                               &self->places,
                               &self->store.manifest,
                               .follow = plan->follow,
                               .retry_skipped = given.retry_skipped || may_salvage_more(self),
                               .verify = given.verify};
    FV_TRY(fv_survey_run(&self->survey, err));
    if (plan->follow)
        FV_TRY(fv_absence_judge(&self->survey, plan->drop_missing, err));
    return plan->drop_missing ? FOVEA_OK : fv_files_expect_some(&self->listing.files, paths, err);
}

static fovea_status update(indexer *self, fovea_error *err)
{
    fv_survey *survey = &self->survey;
    FV_TRY(get_ready(self, err));
    FV_TRY(fv_store_begin(&self->store, given.shard_files, err));
    const fv_file_counts *so_far = &survey->counts;
    const size_t done = so_far->unchanged + so_far->reused + so_far->skipped + so_far->not_media;
    if (done && !survey->follow)
        fv_say("resuming: %zu of %zu files are left", survey->task_count, survey->task_count + done);
    if (self->listing.clutter)
        fv_say("left out %zu hidden or thumbnail folders, which --all takes", self->listing.clutter);
    if (survey->task_count)
        FV_TRY(fv_work_through(survey, &self->store, &self->request, self->embedders, self->embedder_count,
                               err));
    if (survey->follow)
        FV_TRY(fv_absence_drop(survey, self->plan->drop_missing, err));
    FV_TRY(fv_store_finish(&self->store, err));
    return survey->counts.postponed
               ? fv_fail_unfinished(&survey->first_postponed, survey->counts.postponed, err)
               : FOVEA_OK;
}

fovea_status fv_index(const fv_index_plan *plan, fv_file_counts *counts, fovea_error *err)
{
    if (sodium_init() < 0) /* which picks the fastest hash */
        return fv_fail(err, FOVEA_INTERNAL, "cannot start libsodium");
    indexer self = {.plan = plan, .request = *plan->request};
    fovea_status status = look(&self, err);
    if (status == FOVEA_OK)
        status = update(&self, err);
    *counts = self.survey.counts;
    for (int i = 0; i < self.embedder_count; i++)
        fv_embedder_close(self.embedders[i]);
    fovea_close(self.provider.engine);
    json_decref(self.header);
    free(self.survey.tasks);
    fv_listing_free(&self.listing);
    fv_store_close(&self.store);
    return status;
}
