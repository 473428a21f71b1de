#include "clients/cli/compare/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "clients/cli/compare/error_stats.h"
#include "clients/cli/output/print.h"
#include "clients/cli/output/progress.h"
#include "clients/cli/request/embedder.h"
#include "clients/cli/request/model.h"

enum { REFERENCE, TESTED, SIDES };
enum { TOKENS, POOLED, OUTPUTS };
enum { LAYER_FILES = 8, MOST_LAYERS = 1024, USUAL_LAYERS = 100 };

static const char *const output_names[OUTPUTS] = {"tokens", "pooled"};

typedef struct side {
    fv_provider provider;
    fv_embedder *embedder;
    const char *dtype;
    const fovea_reply *reply;
    float *values;  /* of the array in hand */
    float *vectors; /* one for each file that was compared */
} side;

typedef struct batch {
    size_t count;
    const char *paths[FV_EMBEDDER_MAX_ITEMS];
    fovea_file contents[FV_EMBEDDER_MAX_ITEMS];
} batch;

typedef struct comparison_run {
    const fv_comparison *plan;
    side sides[SIDES];
    size_t dim, compared, broken;
    fv_error_stats errors[OUTPUTS];
    batch first; /* good files, for measuring the layers */
    fv_progress progress;
} comparison_run;

static bool is_quantized(const char *numerics)
{
    return strstr(numerics, "int8") || strstr(numerics, "fp8") || strstr(numerics, "nvfp4");
}

static void warn(comparison_run *self, const char *what, const char *path, const char *why)
{
    fv_progress_clear(&self->progress);
    fv_log(FV_LOG_WARNING, "%s %s: %s", what, path, why);
}

static void close_side(side *self)
{
    fv_embedder_close(self->embedder);
    fovea_close(self->provider.engine);
    self->embedder = NULL;
    self->provider.engine = NULL;
}

static fovea_status open_sides(comparison_run *self, fovea_error *err)
{
    fovea_options options = self->plan->options;
    FV_TRY(fv_open_engine(options, &self->sides[TESTED].provider.engine, err));
    const fovea_info *tested = fovea_describe(self->sides[TESTED].provider.engine);
    options.precision = "fp32";
    options.kernels = options.keep_layers = NULL;
    options.quantize_activations = false;
    options.max_pixels = tested->options.max_pixels;
    const fovea_status status = fovea_open(&options, &self->sides[REFERENCE].provider.engine, err);
    if (status != FOVEA_OK)
        return fv_fail(err, status, "cannot load the fp32 reference: %s", err->message);
    if (is_quantized(fovea_describe(self->sides[REFERENCE].provider.engine)->numerics))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s is quantized already: compare its original",
                       options.model);

    self->dim = (size_t)tested->dim;
    for (side *each = self->sides; each < self->sides + SIDES; each++) {
        FV_TRY(fv_embedder_open(&each->provider, &each->embedder, err));
        each->dtype = each == &self->sides[TESTED] ? self->plan->request->query.dtype : "f32";
        each->vectors = calloc(self->plan->count * self->dim, sizeof(float));
        if (!each->vectors)
            return fv_fail_memory(err);
    }
    return FOVEA_OK;
}

static fovea_status embed(const comparison_run *self, side *each, const batch *files, int output,
                          fovea_error *err)
{
    fovea_query_item items[FV_EMBEDDER_MAX_ITEMS];
    fovea_query query = fv_request_flags_apply(self->plan->request, files->contents, files->count, items);
    query.output = output_names[output];
    query.dtype = each->dtype;
    return fv_embedder_run(each->embedder, &query, NULL, NULL, &each->reply, err);
}

/* In the comparison of neighbours, a video that has a row for each frame stands as the sum of those rows. */
static fovea_status compare_item(comparison_run *self, const char *path, size_t index, int output,
                                 fovea_error *err)
{
    const fovea_array *reference = &self->sides[REFERENCE].reply->items[index];
    const int64_t columns = reference->shape[reference->rank - 1];
    const size_t count = reference->bytes / sizeof(float);
    for (side *each = self->sides; each < self->sides + SIDES; each++) {
        const fovea_array *array = &each->reply->items[index];
        if (memcmp(array->shape, reference->shape, sizeof array->shape) != 0)
            return fv_fail(err, FOVEA_INTERNAL, "%s has another shape in fp32", path);
        free(each->values);
        each->values = malloc(reference->bytes);
        if (!each->values)
            return fv_fail_memory(err);
        fovea_rows_to_floats(each->values, array->data, each->dtype, (int64_t)count / columns, columns);
        for (size_t i = 0; output == POOLED && i < count; i++)
            each->vectors[self->compared * self->dim + i % self->dim] += each->values[i];
    }
    fv_error_stats_add(&self->errors[output], path, self->sides[REFERENCE].values, self->sides[TESTED].values,
                       (int64_t)count / columns, columns);
    self->compared += output == POOLED;
    return FOVEA_OK;
}

/* Clears the path of each file that fails. */
static fovea_status compare_batch(comparison_run *self, batch *files, fovea_error *err)
{
    for (int output = 0; output < OUTPUTS && files->count; output++) {
        FV_TRY(embed(self, &self->sides[REFERENCE], files, output, err));
        FV_TRY(embed(self, &self->sides[TESTED], files, output, err));
        for (size_t i = 0; i < files->count; i++) {
            const fovea_error *bad = &self->sides[REFERENCE].reply->items[i].error;
            const fovea_error *broken = &self->sides[TESTED].reply->items[i].error;
            const char *path = files->paths[i];
            if (path && !bad->status && !broken->status) {
                FV_TRY(compare_item(self, path, i, output, err));
            } else if (path) {
                warn(self, bad->status ? "skipped" : "only fp32 can embed", path,
                     (bad->status ? bad : broken)->message);
                self->broken += !bad->status;
                files->paths[i] = NULL;
            }
        }
    }
    return FOVEA_OK;
}

static fovea_status compare_files(comparison_run *self, fovea_error *err)
{
    const fv_comparison *plan = self->plan;
    const uint64_t limit = fv_embedder_describe(self->sides[TESTED].embedder)->max_bytes;
    for (size_t next = 0; next < plan->count;) {
        batch files = {0};
        for (; next < plan->count && files.count < plan->batch; next++) {
            const char *path = files.paths[files.count] = plan->files[next].path;
            if (fv_file_read(path, limit, &files.contents[files.count], err) == FOVEA_OK)
                files.count++;
            else
                warn(self, "skipped", path, err->message);
        }
        const fovea_status status = compare_batch(self, &files, err);
        for (size_t i = 0; i < files.count; i++) {
            if (files.paths[i] && self->first.count < LAYER_FILES)
                self->first.contents[self->first.count++] = files.contents[i];
            else
                free((void *)files.contents[i].data);
        }
        FV_TRY(status);
        fv_progress_show(&self->progress, (double)next / (double)plan->count, "%zu of %zu files", next,
                         plan->count);
    }
    return self->compared ? FOVEA_OK : fv_fail(err, FOVEA_BAD_MEDIA, "no file could be embedded both ways");
}

/* ---- The report ---- */

static double ms_per_file(const comparison_run *self, int which)
{
    return fovea_statistics(self->sides[which].provider.engine).compute_ms /
           (double)(OUTPUTS * (self->compared + self->broken));
}

static json_t *side_json(const comparison_run *self, int which)
{
    const fovea_info *info = fovea_describe(self->sides[which].provider.engine);
    const fovea_memory_plan *memory = &info->memory;
    const uint64_t device_bytes = memory->weights + memory->activations + memory->transfers;
    return json_pack("{ss ss sf sI sI}", "numerics", info->numerics, "dtype", self->sides[which].dtype,
                     "ms_per_file", ms_per_file(self, which), "weight_bytes", (json_int_t)memory->weights,
                     "device_bytes", (json_int_t)device_bytes);
}

static json_t *damage_json(const comparison_run *self, int output)
{
    json_t *object = fv_error_stats_json(&self->errors[output]);
    if (!strcmp(self->sides[TESTED].dtype,
                "binary")) /* sign bits keep only a direction, so only cosines compare */
        json_object_set_new(object, "error", json_null());
    return object;
}

static int by_loss(const void *a, const void *b)
{
    const double x = ((const fovea_layer_loss *)a)->error, y = ((const fovea_layer_loss *)b)->error;
    return (x < y) - (x > y);
}

static fovea_status feed_first_files(comparison_run *self, fovea_error *err)
{
    const double start = fv_now_ms(), allowed_ms = self->plan->layer_seconds * 1e3;
    for (size_t done = 0; done < self->first.count;) {
        const batch one = {.count = 1, .contents = {self->first.contents[done++]}};
        FV_TRY(embed(self, &self->sides[TESTED], &one, POOLED, err));
        if ((fv_now_ms() - start) / (double)done * (double)(done + 1) > allowed_ms)
            break;
        fv_progress_show(&self->progress, (double)done / (double)self->first.count, "measuring the layers");
    }
    return FOVEA_OK;
}

/* A measuring engine makes a pass for each layer, so it is opened only for this. */
static fovea_status measure_layers(comparison_run *self, json_t *layers, fovea_error *err)
{
    side *tested = &self->sides[TESTED];
    if (!is_quantized(fovea_describe(tested->provider.engine)->numerics) || self->plan->layer_seconds == 0)
        return FOVEA_OK;
    const double needed_s = USUAL_LAYERS * ms_per_file(self, TESTED) / 1e3;
    if (needed_s > self->plan->layer_seconds) {
        fv_progress_clear(&self->progress);
        fprintf(stderr,
                "not measuring the layers: that needs --layer-seconds %.0f or so, or a lower --max-pixels\n",
                1.2 * needed_s + 1);
        return FOVEA_OK;
    }
    close_side(&self->sides[REFERENCE]);
    close_side(tested);
    fovea_options options = self->plan->options;
    options.measure_layers = true;
    FV_TRY(fovea_open(&options, &tested->provider.engine, err));
    FV_TRY(fv_embedder_open(&tested->provider, &tested->embedder, err));
    FV_TRY(feed_first_files(self, err));

    fovea_layer_loss losses[MOST_LAYERS];
    const int found = fovea_layer_losses(tested->provider.engine, losses, MOST_LAYERS);
    if (found < 0)
        return fv_fail_memory(err);
    const size_t count = (size_t)FV_MIN(found, MOST_LAYERS);
    qsort(losses, count, sizeof *losses, by_loss);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            layers, json_pack("{ss so?}", "name", losses[i].name, "error", json_real(losses[i].error)));
    return FOVEA_OK;
}

static fovea_status compare_all(comparison_run *self, json_t **report, fovea_error *err)
{
    FV_TRY(open_sides(self, err));
    FV_TRY(compare_files(self, err));
    const size_t skipped = self->plan->count - self->compared - self->broken;
    *report = json_pack("{sI sI sI so so so so so s[]}", "compared", (json_int_t)self->compared, "skipped",
                        (json_int_t)skipped, "broken", (json_int_t)self->broken, "reference",
                        side_json(self, REFERENCE), "tested", side_json(self, TESTED), "tokens",
                        damage_json(self, TOKENS), "pooled", damage_json(self, POOLED), "neighbours",
                        fv_neighbours_json(self->sides[REFERENCE].vectors, self->sides[TESTED].vectors,
                                           self->compared, self->dim),
                        "layers");
    return *report ? measure_layers(self, json_object_get(*report, "layers"), err) : fv_fail_memory(err);
}

fovea_status fv_compare(const fv_comparison *plan, json_t **report, fovea_error *err)
{
    comparison_run self = {.plan = plan};
    const fovea_status status = compare_all(&self, report, err);
    fv_progress_clear(&self.progress);
    for (side *each = self.sides; each < self.sides + SIDES; each++) {
        close_side(each);
        free(each->values);
        free(each->vectors);
    }
    for (size_t i = 0; i < self.first.count; i++)
        free((void *)self.first.contents[i].data);
    return status;
}
