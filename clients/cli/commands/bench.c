#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/stats.h"
#include "clients/cli/request/model.h"
#include "config/text.h"

enum { MAX_WORKLOADS = 64, MAX_SIDE = 16384, MAX_BATCH = 4096, MAX_RUNS = 1000, WARM_UP_RUNS = 2 };

static struct {
    fv_words sizes, batches;
    int64_t runs;
    bool as_json;
} given = {.runs = 15};

static const fv_flag flags[] = {
    {"size", "WxH", "of each picture, before the model resizes it", .list = &given.sizes},
    {"batch", "N", "pictures in a batch (default 1)", .list = &given.batches},
    {"runs", "N", "steady runs of each workload (default 15)", .integer = &given.runs,
     .allowed = {FV_WHOLE, 1, MAX_RUNS}},
    {"json", NULL, "print one JSON object for each workload, a line each", .on = &given.as_json},
    {0},
};

typedef struct workload {
    int width, height, batch;
} workload;

typedef struct bench {
    const fv_config *config;
    workload workloads[MAX_WORKLOADS];
    int count;
    double open_ms;
} bench;

static fovea_status parse_workload(const char *size, const char *batch, workload *out, fovea_error *err)
{
    static const fv_interval batches = {FV_WHOLE, .low = 1, .high = MAX_BATCH};
    double count;
    FV_TRY(fv_blame_flag("size", fv_read_size(size, MAX_SIDE, &out->width, &out->height, err), err));
    FV_TRY(fv_blame_flag("batch", fv_read_number(batch, &batches, &count, err), err));
    out->batch = (int)count;
    return FOVEA_OK;
}

static fovea_status pair_workloads(bench *self, fovea_error *err)
{
    const int sizes = given.sizes.count, batches = given.batches.count;
    if (!sizes)
        return fv_fail(err, FOVEA_BAD_REQUEST, "give --size WxH, such as --size 448x448");
    if (sizes > 1 && batches > 1 && sizes != batches)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%d sizes do not pair up with %d batches", sizes, batches);
    self->count = FV_MAX(sizes, batches);
    if (self->count > MAX_WORKLOADS)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%d workloads: the limit is %d", self->count, MAX_WORKLOADS);
    for (int i = 0; i < self->count; i++)
        FV_TRY(parse_workload(given.sizes.at[i % sizes], batches ? given.batches.at[i % batches] : "1",
                              &self->workloads[i], err));
    return FOVEA_OK;
}

/* Raises the limits until each workload fits one batch and its pictures keep their size. `like` gives the
 * model's patch size and merge factor.
 */
static fovea_options fitted_options(const bench *self, const fovea_info *like)
{
    enum { SPECIAL_TOKENS = 8, TABLE_BYTES_PER_PATCH = 256 };
    int64_t pixels = 1 << 20, patches = 8192, staging = 64 << 20;
    for (int i = 0; i < self->count; i++) {
        const workload *work = &self->workloads[i];
        const int64_t step = like->patch * like->merge;
        const int64_t padded = FV_ROUND_UP(work->width, step) * FV_ROUND_UP(work->height, step);
        const int64_t enlarged = padded < like->min_pixels ? 2 * like->min_pixels : padded;
        const int64_t area = like->fixed_size ? like->min_pixels : enlarged;
        const int64_t rows = work->batch * (area / (like->patch * like->patch) + SPECIAL_TOKENS);
        pixels = FV_MAX(pixels, area);
        patches = FV_MAX(patches, rows);
        staging = FV_MAX(staging, work->batch * padded * 3 + rows * TABLE_BYTES_PER_PATCH);
    }
    fovea_options options = fv_engine_options(self->config);
    if (!options.max_pixels)
        options.max_pixels = pixels;
    if (!options.batch_patches)
        options.batch_patches = (int)FV_MIN(patches, INT32_MAX);
    if (!options.staging_bytes)
        options.staging_bytes = (uint64_t)staging;
    return options;
}

static fovea_status open_timed(bench *self, fovea_options options, fovea_engine **engine, fovea_error *err)
{
    const double start = fv_now_ms();
    FV_TRY(fv_open_engine(options, engine, err));
    self->open_ms = fv_now_ms() - start;
    return FOVEA_OK;
}

/* The patch size is known only once the model is open. We guess the commonest, and open the model again
 * only if that was wrong. */
static fovea_status open_fitted(bench *self, fovea_engine **engine, fovea_error *err)
{
    const fovea_options guess = fitted_options(self, &(fovea_info){.patch = 14, .merge = 2});
    FV_TRY(open_timed(self, guess, engine, err));
    const fovea_options needed = fitted_options(self, fovea_describe(*engine));
    if (needed.batch_patches <= guess.batch_patches && needed.max_pixels <= guess.max_pixels)
        return FOVEA_OK;
    fovea_close(*engine);
    *engine = NULL;
    return open_timed(self, needed, engine, err);
}

/* The workload as the tower sees it, after the resize and any crop. Planning reads no pixels. */
static fovea_status find_real_size(fovea_engine *engine, workload source, workload *real, fovea_error *err)
{
    const size_t bytes = (size_t)source.width * (size_t)source.height;
    void *pixels = calloc(bytes, 1);
    if (!pixels)
        return fv_fail_memory(err);
    const fovea_item item = {.type = FOVEA_ITEM_RAW,
                             .payloads = &(fovea_payload){pixels, bytes},
                             .payload_count = 1,
                             .format = "gray",
                             .width = source.width,
                             .height = source.height};
    fovea_job *job = NULL;
    fovea_status status = fovea_plan(engine, &(fovea_request){.items = &item, .item_count = 1}, &job, err);
    if (status == FOVEA_OK) {
        const fovea_result *result = &job->results[0];
        const int patch = fovea_describe(engine)->patch;
        *real = (workload){result->grid_thw[2] * patch, result->grid_thw[1] * patch, source.batch};
        *err = result->error;
        status = err->status;
    }
    fovea_job_free(job);
    free(pixels);
    return status;
}

static fovea_status measure(const bench *self, fovea_engine *engine, workload work, fovea_error *err)
{
    double ms[1 + WARM_UP_RUNS + MAX_RUNS];
    int64_t patches;
    FV_TRY(fovea_time_encoder(engine, work.width, work.height, work.batch, 1 + WARM_UP_RUNS + (int)given.runs,
                              ms, &patches, err));
    workload real;
    FV_TRY(find_real_size(engine, work, &real, err));
    double *steady = ms + 1 + WARM_UP_RUNS;
    const double median = fv_sort_for_median(steady, (size_t)given.runs);
    const double images_per_second = work.batch * 1e3 / median;
    const double patches_per_second = (double)patches * 1e3 / median;
    if (given.as_json)
        return fv_print_json(json_pack("{si si si si si sI sf sf sf sf sf sf sI sf ss}", "width", real.width,
                                       "height", real.height, "source_width", work.width, "source_height",
                                       work.height, "batch", work.batch, "patches", (json_int_t)patches,
                                       "encoder_ms", median, "min_ms", steady[0], "max_ms",
                                       steady[given.runs - 1], "cold_ms", ms[0], "images_per_second",
                                       images_per_second, "patches_per_second", patches_per_second, "runs",
                                       (json_int_t)given.runs, "open_ms", self->open_ms, "numerics",
                                       fovea_describe(engine)->numerics),
                             err);
    char name[48], source[32];
    snprintf(name, sizeof name, "%d x %dx%d", real.batch, real.width, real.height);
    snprintf(source, sizeof source, "%dx%d", work.width, work.height);
    printf("%-18s %12s %9" PRId64 " %10.3f %10.3f %10.3f %10.1f %11.0f\n", name, source, patches, ms[0],
           median, steady[0], images_per_second, patches_per_second);
    return FOVEA_OK;
}

static fovea_status measure_all(bench *self, fovea_error *err)
{
    FV_TRY(pair_workloads(self, err));
    fovea_engine *engine = NULL;
    fovea_status status = open_fitted(self, &engine, err);
    if (status == FOVEA_OK && !given.as_json)
        printf("%s, ready in %.0f ms\n%-18s %12s %9s %10s %10s %10s %10s %11s\n",
               fovea_describe(engine)->numerics, self->open_ms, "workload", "resized from", "patches",
               "cold ms", "median ms", "best ms", "images/s", "patches/s");
    for (int i = 0; i < self->count && status == FOVEA_OK; i++)
        status = measure(self, engine, self->workloads[i], err);
    fovea_close(engine);
    return status;
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    return fv_exit_for(measure_all(&(bench){.config = &call->config}, err));
}

const fv_command fv_bench_command = {
    .name = "bench",
    .summary = "time the encoder alone",
    .synopsis = "--model M --size WxH [--batch N] [--size WxH --batch N]... [--json]",
    .about =
        "Times the encoder alone, from pixels on the device to embeddings on the device. The first run of "
        "each workload is reported apart, as cold; encoder_ms is the median of the steady runs after it.\n"
        "The size that is reported is the one that ran, after the model's own resize and crop.\n"
        "Sizes and batches pair up in order, and a single one of either goes with all of the other. Unless "
        "you set them, the pixel limit and the batch budget are chosen to fit the workloads.",
    .examples = {"fovea bench --model facebook/dinov2-small --size 224x224 --batch 1 --batch 128",
                 "fovea bench --model Qwen/Qwen3-VL-2B-Instruct --size 1024x1024 --batch 8 --json"},
    .groups = {{"Options", flags}},
    .settings = FV_ENGINE_SETTINGS,
    .run = run,
};
