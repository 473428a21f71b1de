/* The real server in front of an engine that computes nothing: for replies of any size, at the speed of
 * memset, and for a device that fails on demand. Each payload is text, "ROWS BYTE", and its result is ROWS
 * rows of 16 KiB that are filled with BYTE.
 *
 * Some payloads are commands: "fail" breaks the device; planning "wait" lasts until "go" is planned; and once
 * "starve N" has been answered, the Nth allocation that the server's own code makes fails. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "server/server.h"
#include "tests/support/settings.h"

enum { ROW_BYTES = 16384 };

typedef struct mock_job {
    fovea_job job;
    fovea_engine *engine;
    unsigned char *fills;
    long starve;
    fovea_part_fn *part;
    fovea_done_fn *done;
    void *user;
    STAILQ_ENTRY(mock_job) link;
} mock_job;

struct fovea_engine {
    fovea_info info;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, mock_job) queue;
    sem_t go;
    bool closing;
    _Atomic bool failed;
};

/* ---- Allocations: the linker's --wrap sends the server's here ---- */

static atomic_long allocations_left;

static bool is_starved(void)
{
    return allocations_left > 0 && atomic_fetch_sub(&allocations_left, 1) == 1 &&
           fputs("starved\n", stderr) >= 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_malloc(size_t bytes), *__wrap_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes), *__wrap_calloc(size_t count, size_t bytes);
void *__real_aligned_alloc(size_t unit, size_t bytes), *__wrap_aligned_alloc(size_t unit, size_t bytes);

void *__wrap_malloc(size_t bytes)
{
    return is_starved() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return is_starved() ? NULL : __real_calloc(count, bytes);
}

void *__wrap_aligned_alloc(size_t unit, size_t bytes)
{
    return is_starved() ? NULL : __real_aligned_alloc(unit, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- The engine ---- */

static mock_job *next_job(fovea_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    while (STAILQ_EMPTY(&engine->queue) && !engine->closing)
        pthread_cond_wait(&engine->changed, &engine->lock);
    mock_job *job = STAILQ_FIRST(&engine->queue);
    if (job)
        STAILQ_REMOVE_HEAD(&engine->queue, link);
    pthread_mutex_unlock(&engine->lock);
    return job;
}

static void fill(mock_job *mock, size_t item)
{
    const fovea_result *result = &mock->job.results[item];
    for (int64_t row = 0; row < result->shape[0]; row++) {
        memset((char *)result->data + row * ROW_BYTES, mock->fills[item], ROW_BYTES);
        if (mock->part)
            mock->part(mock->user, &mock->job, &(fovea_part){.item = item, .first_row = row, .rows = 1});
    }
}

static void *work(void *engine)
{
    for (mock_job *mock; (mock = next_job(engine));) {
        fovea_job *job = &mock->job;
        fovea_health(engine, &job->error);
        for (size_t i = 0; i < job->count; i++) {
            if (job->results[i].error.status == FOVEA_OK)
                fill(mock, i);
        }
        mock->done(mock->user, job);
    }
    return NULL;
}

fovea_status fovea_open_together_sized(const fovea_options *options, size_t options_size,
                                       const char *const *models, size_t count, fovea_engine **engine,
                                       fovea_error *err)
{
    (void)models;
    if (count != 1)
        return fv_fail(err, FOVEA_UNSUPPORTED, "the mock has one model");
    (void)options_size; /* the server is built with the same header */
    static fovea_engine only = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .queue = STAILQ_HEAD_INITIALIZER(only.queue)};
    while (options->keep_layers && access(options->keep_layers, F_OK) != 0)
        usleep(1000); /* a warm-up that lasts until that file exists */
    only.info = (fovea_info){.model = "mock",
                             .family = "mock",
                             .fingerprint = "mock",
                             .numerics = "mock",
                             .token_cols = ROW_BYTES / 4,
                             .merge = 1,
                             .patch = 1,
                             .options = *options};
    sem_init(&only.go, 0, 0);
    if (pthread_create(&only.thread, NULL, work, &only) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "cannot start a thread");
    *engine = &only;
    return FOVEA_OK;
}

void fovea_close(fovea_engine *engine)
{
    if (!engine)
        return;
    pthread_mutex_lock(&engine->lock);
    engine->closing = true;
    pthread_cond_signal(&engine->changed);
    pthread_mutex_unlock(&engine->lock);
    pthread_join(engine->thread, NULL);
}

const char *fovea_version(void)
{
    return "mock";
}

const fovea_info *fovea_describe(const fovea_engine *engine)
{
    return &engine->info;
}

int64_t fovea_queued_patches(fovea_engine *engine)
{
    (void)engine;
    return 0;
}

void fovea_statistics_sized(fovea_engine *engine, fovea_stats *stats, size_t stats_size)
{
    (void)engine;
    memset(stats, 0, stats_size);
}

fovea_status fovea_health(fovea_engine *engine, fovea_error *err)
{
    return engine->failed ? fv_fail(err, FOVEA_INTERNAL, "the mock device was told to fail") : FOVEA_OK;
}

fovea_status fovea_plan_sized(fovea_engine *engine, const fovea_request *request, size_t request_size,
                              size_t item_size, fovea_job **job, fovea_error *err)
{
    (void)request_size;
    (void)item_size;
    const size_t count = request->item_count;
    mock_job *mock = calloc(1, sizeof *mock + count * (sizeof(fovea_result) + 1));
    if (!mock)
        return fv_fail_memory(err);
    fovea_result *results = (fovea_result *)(mock + 1);
    *mock = (mock_job){.job = {.results = results, .count = count, .fingerprint = "mock"},
                       .engine = engine,
                       .fills = (unsigned char *)(results + count)};
    for (size_t i = 0; i < count; i++) {
        char text[32] = "", *rest;
        const fovea_payload *payload = request->items[i].payloads;
        memcpy(text, payload->data, FV_MIN(payload->bytes, sizeof text - 1));
        if (!strcmp(text, "fail"))
            engine->failed = true;
        if (!strcmp(text, "wait"))
            sem_wait(&engine->go);
        if (!strcmp(text, "go"))
            sem_post(&engine->go);
        if (!strncmp(text, "starve ", 7))
            mock->starve = strtol(text + 7, NULL, 10);
        const long rows = strtol(text, &rest, 10);
        mock->fills[i] = (unsigned char)strtol(rest, NULL, 10);
        results[i] =
            (fovea_result){.rank = 2, .shape = {rows, ROW_BYTES / 4}, .bytes = (size_t)rows * ROW_BYTES};
    }
    *job = &mock->job;
    return FOVEA_OK;
}

void fovea_watch_parts(fovea_job *job, fovea_part_fn *part)
{
    ((mock_job *)job)->part = part;
}

void fovea_submit(fovea_job *job, fovea_done_fn *done, void *user)
{
    mock_job *mock = (mock_job *)job;
    fovea_engine *engine = mock->engine;
    mock->done = done;
    mock->user = user;
    pthread_mutex_lock(&engine->lock);
    STAILQ_INSERT_TAIL(&engine->queue, mock, link);
    pthread_cond_signal(&engine->changed);
    pthread_mutex_unlock(&engine->lock);
}

void fovea_cancel(fovea_job *job)
{
    (void)job; /* all work counts as started */
}

void fovea_job_free(fovea_job *job)
{
    if (job && ((mock_job *)job)->starve) {
        allocations_left = ((mock_job *)job)->starve;
        fputs("armed\n", stderr);
    }
    free(job);
}

int main(int argc, char **argv)
{
    fv_config config;
    fovea_error err;
    fovea_status status = read_server_settings(&config, argc, argv, &err);
    if (status == FOVEA_OK)
        status = fv_serve(&config, NULL, NULL, &err);
    if (status != FOVEA_OK)
        fprintf(stderr, "%s\n", err.message);
    fv_config_free(&config);
    return status != FOVEA_OK;
}
