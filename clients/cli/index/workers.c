#include "clients/cli/index/workers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "clients/cli/index/contents.h"
#include "clients/cli/index/recording.h"
#include "clients/cli/interrupt.h"
#include "clients/cli/output/progress.h"

/* A request grows until it takes about this long, or until its files or its answer take this many bytes. */
enum { AIM_MS = 1000, AIM_BYTES = 32 << 20 };
enum { COMMIT_MS = 60000, WATCH_MS = 20 };
/* One file that always meets an internal error must not keep out those after it. So many in a row end the
 * run. */
enum { MOST_POSTPONED = 32 };

typedef struct shift {
    const fv_request_flags *request;
    bool media_only;
    fv_known_contents known;
    double start_ms;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t advanced, ended;
    fv_survey *survey;
    fv_store *store;
    size_t claimed, recorded, postponed_in_a_row; /* tasks */
    int working;
    fv_progress progress;
    fovea_error error;
    bool store_failed;
} shift;

typedef struct worker {
    shift *shared;
    fv_embedder *embedder;
    pthread_t thread;
    size_t files_per_request; /* files in its next request */
    size_t first, count;      /* the tasks that it has claimed */
    fv_result results[FV_EMBEDDER_MAX_ITEMS];
} worker;

/* ---- A worker ---- */

static bool claim(worker *self)
{
    shift *shared = self->shared;
    const fv_survey *survey = shared->survey;
    const uint64_t limit = FV_MIN(fv_embedder_describe(self->embedder)->max_bytes, AIM_BYTES);
    pthread_mutex_lock(&shared->lock);
    const bool going = shared->error.status == FOVEA_OK;
    uint64_t bytes = 0;
    self->first = shared->claimed;
    for (self->count = 0;
         going && self->count < self->files_per_request && shared->claimed < survey->task_count;
         self->count++) {
        bytes += survey->tasks[shared->claimed].file->bytes;
        if (self->count && bytes > limit)
            break;
        shared->claimed++;
    }
    pthread_mutex_unlock(&shared->lock);
    return self->count > 0;
}

static void adapt(worker *self, size_t files, const fovea_reply *reply, double ms)
{
    size_t bytes = 1;
    for (size_t i = 0; i < reply->count; i++)
        bytes += reply->items[i].error.status == FOVEA_OK ? reply->items[i].bytes : 0;
    const double room = FV_MIN(AIM_MS / (ms + 1), AIM_BYTES / (double)bytes);
    const size_t wanted = (size_t)((double)FV_MAX(files, reply->count) * FV_MIN(room, 2));
    self->files_per_request = FV_CLAMP(wanted, 1, fv_embedder_describe(self->embedder)->max_items);
}

/* The record whose rows are those of the contents that were read, or null. */
static const fv_record *find_rows(const shift *shared, const fv_task *task, const fv_reading *reading)
{
    const fv_record *own = task->earlier;
    if (own && own->kind == FV_EMBEDDED &&
        (own->hashed ? !memcmp(own->hash, reading->hash, FV_HASH_BYTES)
                     : reading->stamp.ctime_ns < own->embedded_ns && !shared->survey->verify))
        return own;
    return fv_known_contents_find(&shared->known, reading->hash);
}

/* Fills in the results. *reply covers the files that had to be sent, and stays null if there were none. */
static fovea_status embed_files(worker *self, size_t first, size_t count, const fovea_reply **reply,
                                fovea_error *err)
{
    const shift *shared = self->shared;
    fovea_file contents[FV_EMBEDDER_MAX_ITEMS];
    fv_result *asking[FV_EMBEDDER_MAX_ITEMS];
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        const fv_task *task = &shared->survey->tasks[first + i];
        fv_result *result = &self->results[i];
        fv_read_for_index(task->file, fv_embedder_describe(self->embedder)->max_bytes, shared->media_only,
                          &result->reading);
        if (result->reading.fate != FV_READ)
            continue;
        if ((result->known = find_rows(shared, task, &result->reading))) {
            free((void *)result->reading.contents.data);
        } else {
            contents[asked] = result->reading.contents;
            asking[asked++] = result;
        }
    }
    if (!asked)
        return FOVEA_OK;
    fovea_query_item items[FV_EMBEDDER_MAX_ITEMS];
    const fovea_query query = fv_request_flags_apply(shared->request, contents, asked, items);
    const double start = fv_now_ms();
    const fovea_status status = fv_embedder_run(self->embedder, &query, NULL, NULL, reply, err);
    if (status == FOVEA_OK)
        adapt(self, count, *reply, fv_now_ms() - start);
    for (size_t i = 0; i < asked; i++) {
        free((void *)contents[i].data);
        if (status == FOVEA_OK)
            fv_result_answer(asking[i], &(*reply)->items[i]);
    }
    return status;
}

static void show_progress(shift *self)
{
    const size_t total = self->survey->task_count;
    const double rate = (double)self->recorded * 1e3 / (fv_now_ms() - self->start_ms);
    const long left_s = (long)((double)(total - self->recorded) / rate);
    fv_progress_show(&self->progress, (double)self->recorded / (double)total,
                     "%zu of %zu files, %.1f/s, %ld:%02ld:%02ld left", self->recorded, total, rate,
                     left_s / 3600, left_s / 60 % 60, left_s % 60);
}

static fovea_status record_one(shift *self, const fv_result *result, fovea_error *err)
{
    const fv_task *task = &self->survey->tasks[self->recorded];
    const fv_reading *reading = &result->reading;
    const fv_fate fate = reading->fate;
    if (fate == FV_REFUSED || fate == FV_UNUSABLE || (fate == FV_OTHER_KIND && !self->survey->follow)) {
        fv_progress_clear(&self->progress);
        fv_log(FV_LOG_WARNING, "skipped %s: %s", task->file->path, reading->error.message);
    }
    self->store_failed = fv_result_record(result, task, self->survey, self->store, err) != FOVEA_OK;
    if (self->store_failed)
        return err->status;
    self->recorded++;

    const bool postponed = fate == FV_POSTPONED;
    self->postponed_in_a_row = postponed ? self->postponed_in_a_row + 1 : 0;
    if (postponed && !self->survey->counts.postponed++)
        fv_error_set(&self->survey->first_postponed, FOVEA_INTERNAL, "%s: %s", task->file->path,
                     reading->error.message);
    if (self->postponed_in_a_row < MOST_POSTPONED)
        return FOVEA_OK;
    return fv_fail(err, FOVEA_INTERNAL, "%s: %s", task->file->path, reading->error.message);
}

static fovea_status record_results(const worker *self, size_t count, const fovea_reply *reply,
                                   fovea_error *err)
{
    if (reply)
        FV_TRY(fv_store_expect(self->shared->store, reply->fingerprint, err));
    for (size_t i = 0; i < count; i++)
        FV_TRY(record_one(self->shared, &self->results[i], err));
    show_progress(self->shared);
    return FOVEA_OK;
}

/* Embeds the files, and records them when their turn comes. False if they are too large to go together. */
static bool process(worker *self, size_t first, size_t count)
{
    shift *shared = self->shared;
    const fovea_reply *reply = NULL;
    fovea_error err;
    fovea_status status = embed_files(self, first, count, &reply, &err);
    if (status == FOVEA_TOO_LARGE && count > 1)
        return false;
    if (status == FOVEA_TOO_LARGE) {
        self->results->reading.fate = FV_REFUSED;
        self->results->reading.error = err;
        status = FOVEA_OK;
    }
    pthread_mutex_lock(&shared->lock);
    while (shared->recorded != first && shared->error.status == FOVEA_OK)
        pthread_cond_wait(&shared->advanced, &shared->lock);
    if (shared->error.status == FOVEA_OK &&
        (status != FOVEA_OK || record_results(self, count, reply, &err) != FOVEA_OK))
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
    pthread_mutex_lock(&self->shared->lock);
    self->shared->working--;
    pthread_cond_signal(&self->shared->ended);
    pthread_mutex_unlock(&self->shared->lock);
    return NULL;
}

/* ---- The calling thread, which holds the lock unless it is waiting ---- */

fovea_status fv_fail_unfinished(const fovea_error *why, size_t left, fovea_error *err)
{
    return fv_fail(err, why->status, "%s; %zu files are left, and the same command resumes", why->message,
                   left);
}

static fovea_status conclude(shift *self, fovea_error *err)
{
    fv_progress_clear(&self->progress);
    if (self->store_failed)
        return fv_fail(err, self->error.status, "%s", self->error.message);
    FV_TRY(fv_store_commit(self->store, err));
    const size_t left = self->survey->task_count - self->recorded + self->survey->counts.postponed;
    return self->error.status == FOVEA_OK ? FOVEA_OK : fv_fail_unfinished(&self->error, left, err);
}

static void quit(shift *self)
{
    if (!self->store_failed)
        fv_error_set(&self->error, FOVEA_CANCELLED, "interrupted");
    fovea_error err;
    conclude(self, &err);
    fprintf(stderr, "fovea: %s\n", err.message);
    _exit(EXIT_FAILURE);
}

static void watch(shift *self)
{
    for (double commit_ms = fv_now_ms() + COMMIT_MS; self->working;) {
        const struct timespec until = fv_timespec(fv_now_ms() + WATCH_MS);
        pthread_cond_clockwait(&self->ended, &self->lock, CLOCK_MONOTONIC, &until);
        if (fv_interrupted())
            quit(self);
        if (fv_now_ms() < commit_ms || self->store_failed)
            continue;
        commit_ms = fv_now_ms() + COMMIT_MS;
        self->store_failed = fv_store_commit(self->store, &self->error) != FOVEA_OK;
        pthread_cond_broadcast(&self->advanced);
    }
}

static fovea_status run_workers(shift *self, worker *workers, int count, fovea_error *err)
{
    pthread_mutex_lock(&self->lock);
    while (self->working < count &&
           !pthread_create(&workers[self->working].thread, NULL, work, &workers[self->working]))
        self->working++;
    const int started = self->working;
    watch(self);
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    return started ? conclude(self, err) : fv_fail(err, FOVEA_INTERNAL, "cannot start a thread");
}

fovea_status fv_work_through(fv_survey *survey, fv_store *store, const fv_request_flags *request,
                             fv_embedder *const *embedders, int count, fovea_error *err)
{
    shift self = {.request = request,
                  .media_only = !request->item.format && !fv_request_is_text(request),
                  .start_ms = fv_now_ms(),
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .advanced = PTHREAD_COND_INITIALIZER,
                  .ended = PTHREAD_COND_INITIALIZER,
                  .survey = survey,
                  .store = store};
    FV_TRY(fv_known_contents_gather(&self.known, &store->manifest, false, err));
    worker *workers = calloc((size_t)count, sizeof *workers);
    for (int i = 0; workers && i < count; i++) {
        workers[i].shared = &self;
        workers[i].embedder = embedders[i];
        workers[i].files_per_request = 1;
    }
    fv_interrupt_catch();
    const fovea_status status = workers ? run_workers(&self, workers, count, err) : fv_fail_memory(err);
    fv_interrupt_release();
    free(workers);
    free(self.known.at);
    return status;
}
