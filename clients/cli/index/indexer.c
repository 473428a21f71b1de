#include "clients/cli/index/indexer.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "clients/cli/interrupt.h"
#include "clients/cli/output/progress.h"

/* A request grows until it takes about this long, or until its files or its answer take this many bytes. */
enum { AIM_MS = 1000, AIM_BYTES = 32 << 20 };

typedef struct index_run {
    const fv_index_plan *plan;
    double start_ms;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t advanced;
    size_t claimed, stored, skipped; /* files */
    fv_store *store;
    fv_progress progress;
    fovea_error error;
    bool store_failed;
} index_run;

typedef struct worker {
    index_run *shared;
    fv_embedder *embedder;
    pthread_t thread;
    size_t files_per_request; /* files in its next request */
    size_t first, count;      /* the files that it has claimed */
    fovea_error unread[FV_EMBEDDER_MAX_ITEMS];
} worker;

static bool claim(worker *self)
{
    index_run *shared = self->shared;
    const fv_files *files = shared->plan->files;
    const uint64_t limit = FV_MIN(fv_embedder_describe(self->embedder)->max_bytes, AIM_BYTES);
    pthread_mutex_lock(&shared->lock);
    const bool going = shared->error.status == FOVEA_OK && !fv_interrupted();
    uint64_t bytes = 0;
    self->first = shared->claimed;
    for (self->count = 0; going && self->count < self->files_per_request && shared->claimed < files->count;
         self->count++) {
        bytes += files->at[shared->claimed].bytes;
        if (self->count && bytes > limit)
            break;
        shared->claimed++;
    }
    pthread_mutex_unlock(&shared->lock);
    return self->count > 0;
}

static void adapt(worker *self, const fovea_reply *reply, double ms)
{
    size_t bytes = 1;
    for (size_t i = 0; i < reply->count; i++)
        bytes += reply->items[i].error.status == FOVEA_OK ? reply->items[i].bytes : 0;
    const double room = FV_MIN(AIM_MS / (ms + 1), AIM_BYTES / (double)bytes);
    const size_t wanted = (size_t)((double)reply->count * FV_MIN(room, 2));
    self->files_per_request = FV_CLAMP(wanted, 1, fv_embedder_describe(self->embedder)->max_items);
}

/* *reply covers the files that could be read, and stays null if there were none. */
static fovea_status embed_files(worker *self, size_t first, size_t count, const fovea_reply **reply,
                                fovea_error *err)
{
    const fv_index_plan *plan = self->shared->plan;
    const uint64_t limit = fv_embedder_describe(self->embedder)->max_bytes;
    fovea_file contents[FV_EMBEDDER_MAX_ITEMS];
    fovea_query_item items[FV_EMBEDDER_MAX_ITEMS];
    size_t read = 0;
    for (size_t i = 0; i < count; i++) {
        self->unread[i].status = FOVEA_OK;
        if (fv_file_read(plan->files->at[first + i].path, limit, &contents[read], &self->unread[i]) ==
            FOVEA_OK)
            read++;
    }
    if (!read)
        return FOVEA_OK;
    const fovea_query query = fv_request_flags_apply(plan->store.request, contents, read, items);
    const double start = fv_now_ms();
    const fovea_status status = fv_embedder_run(self->embedder, &query, NULL, NULL, reply, err);
    if (status == FOVEA_OK)
        adapt(self, *reply, fv_now_ms() - start);
    for (size_t i = 0; i < read; i++)
        free((void *)contents[i].data);
    return status;
}

static void show_progress(index_run *self)
{
    const size_t total = self->plan->files->count;
    const double rate = (double)self->stored * 1e3 / (fv_now_ms() - self->start_ms);
    const long left_s = (long)((double)(total - self->stored) / rate);
    fv_progress_show(&self->progress, (double)self->stored / (double)total,
                     "%zu of %zu files, %.1f/s, %ld:%02ld:%02ld left", self->stored, total, rate,
                     left_s / 3600, left_s / 60 % 60, left_s % 60);
}

static fovea_status store_one(index_run *self, const fovea_array *item, fovea_error *err)
{
    const char *path = self->plan->files->at[self->stored].path;
    const fovea_status status = item->error.status;
    if (status == FOVEA_DEADLINE || status == FOVEA_CANCELLED) /* no fault of the file's */
        return fv_fail(err, status, "%s: %s", path, item->error.message);
    if (status != FOVEA_OK) {
        fv_progress_clear(&self->progress);
        fv_log(FV_LOG_WARNING, "skipped %s: %s", path, item->error.message);
        self->skipped++;
    }
    self->store_failed = fv_store_add(self->store, path, item, err) != FOVEA_OK;
    if (self->store_failed)
        return err->status;
    self->stored++;
    return FOVEA_OK;
}

static fovea_status store_files(const worker *self, size_t count, const fovea_reply *reply, fovea_error *err)
{
    if (reply)
        FV_TRY(fv_store_expect(self->shared->store, reply->fingerprint, err));
    for (size_t i = 0, answered = 0; i < count; i++) {
        const fovea_array unread = {.error = self->unread[i]};
        const bool sent = reply && unread.error.status == FOVEA_OK;
        FV_TRY(store_one(self->shared, sent ? &reply->items[answered++] : &unread, err));
    }
    show_progress(self->shared);
    return FOVEA_OK;
}

/* Embeds the files, and stores them when their turn comes. False if they are too large to go together. */
static bool process(worker *self, size_t first, size_t count)
{
    index_run *shared = self->shared;
    const fovea_reply *reply = NULL;
    fovea_error err;
    fovea_status status = embed_files(self, first, count, &reply, &err);
    if (status == FOVEA_TOO_LARGE && count > 1)
        return false;
    if (status == FOVEA_TOO_LARGE) {
        self->unread[0] = err;
        status = FOVEA_OK;
    }
    pthread_mutex_lock(&shared->lock);
    while (shared->stored != first && shared->error.status == FOVEA_OK)
        pthread_cond_wait(&shared->advanced, &shared->lock);
    if (shared->error.status == FOVEA_OK &&
        (status != FOVEA_OK || store_files(self, count, reply, &err) != FOVEA_OK))
        shared->error = err;
    pthread_cond_broadcast(&shared->advanced);
    pthread_mutex_unlock(&shared->lock);
    return true;
}

static void *work(void *argument)
{
    worker *self = argument;
    while (claim(self)) {
        if (process(self, self->first, self->count))
            continue;
        for (size_t i = 0; i < self->count; i++)
            process(self, self->first + i, 1);
    }
    return NULL;
}

static fovea_status run_workers(index_run *self, worker *workers, int count, fovea_error *err)
{
    /* The calling thread is the first worker, so the job gets done even if no other starts. */
    int started = 1;
    while (started < count && !pthread_create(&workers[started].thread, NULL, work, &workers[started]))
        started++;
    work(&workers[0]);
    while (--started)
        pthread_join(workers[started].thread, NULL);
    fv_progress_clear(&self->progress);

    if (self->store_failed)
        return fv_fail(err, self->error.status, "%s", self->error.message);
    FV_TRY(fv_store_flush(self->store, err));
    const size_t left = self->plan->files->count - self->stored;
    if (!left)
        return FOVEA_OK;
    const bool failed = self->error.status != FOVEA_OK;
    return fv_fail(err, failed ? self->error.status : FOVEA_CANCELLED,
                   "%s; %zu files are left, and the same command resumes",
                   failed ? self->error.message : "interrupted", left);
}

/* A plan for an empty file, or for one word, checks the options and gives their fingerprint, before anything
 * is written. */
static fovea_status open_store(index_run *self, fv_embedder *embedder, fovea_error *err)
{
    fv_store_options options = self->plan->store;
    const bool text = fv_request_is_text(options.request);
    const fovea_file trial = {"a", text ? 1 : 0};
    fovea_query_item item;
    fovea_query query = fv_request_flags_apply(options.request, &trial, 1, &item);
    query.plan = true;
    const fovea_reply *reply;
    FV_TRY(fv_embedder_run(embedder, &query, NULL, NULL, &reply, err));
    const fovea_error *error = &reply->items->error;
    if (error->status == FOVEA_BAD_REQUEST || (text && error->status != FOVEA_OK))
        return fv_fail(err, error->status, "%s", error->message);
    options.model = fv_embedder_describe(embedder)->model;
    options.fingerprint = reply->fingerprint;
    options.numerics = reply->numerics;

    fv_files *files = self->plan->files;
    const size_t total = files->count;
    FV_TRY(fv_store_open(&options, files, &self->skipped, &self->store, err));
    if (files->count < total)
        fprintf(stderr, "resuming: %zu of %zu files are left\n", files->count, total);
    return FOVEA_OK;
}

fovea_status fv_index(const fv_index_plan *plan, size_t *skipped, fovea_error *err)
{
    assert(plan->concurrency > 0);
    index_run self = {.plan = plan, .lock = PTHREAD_MUTEX_INITIALIZER, .advanced = PTHREAD_COND_INITIALIZER};
    worker *workers = calloc((size_t)plan->concurrency, sizeof *workers);
    if (!workers)
        return fv_fail_memory(err);
    fovea_status status = FOVEA_OK;
    for (int i = 0; i < plan->concurrency && status == FOVEA_OK; i++) {
        workers[i].shared = &self;
        workers[i].files_per_request = 1;
        status = fv_embedder_open(plan->provider, &workers[i].embedder, err);
    }
    if (status == FOVEA_OK)
        status = open_store(&self, workers[0].embedder, err);
    if (status == FOVEA_OK) {
        fv_interrupt_catch();
        self.start_ms = fv_now_ms();
        status = run_workers(&self, workers, plan->concurrency, err);
    }
    *skipped = self.skipped;
    fv_store_close(self.store);
    for (int i = 0; i < plan->concurrency; i++)
        fv_embedder_close(workers[i].embedder);
    free(workers);
    return status;
}
