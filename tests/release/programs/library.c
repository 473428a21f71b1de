/* Calls libfovea, on the Qwen tower in the folder "model". It writes the folder "quantized". */
#include <fovea/fovea.h>
#include <semaphore.h>

#include "support.h"

#ifdef __cplusplus
#include <new>
#endif

enum { ITEMS = 4 };

static void fill_options(fovea_options *options)
{
    options->model = "model";
    options->device = "cpu";
    options->threads = 2;
    options->decode_threads = 3;
    options->batch_patches = 512;
    options->max_pixels = 50000;
    options->decode_bytes = 300 << 20;
    options->max_sampled_frames = 24;
    options->watchdog_ms = 45000;
}

/* An RGB picture, a damaged file, a padded NV12 picture and a clip. */
static void fill_request(fovea_request *request, fovea_item *items)
{
    fovea_payload *payloads = NEW(fovea_payload, 3 + FRAMES);
    const size_t bytes[3] = {(size_t)WIDTH * HEIGHT * 3, 100, PADDED_WIDTH * HEIGHT * 3 / 2};
    for (int i = 0; i < 3 + FRAMES; i++) {
        payloads[i].data = pixels(i % FRAMES);
        payloads[i].bytes = i < 3 ? bytes[i] : (size_t)WIDTH * HEIGHT;
    }
    const fovea_item_type types[ITEMS] = {FOVEA_ITEM_RAW, FOVEA_ITEM_AUTO, FOVEA_ITEM_RAW, FOVEA_ITEM_FRAMES};
    const char *const formats[ITEMS] = {"rgb", NULL, "nv12", "gray"};
    for (int i = 0; i < ITEMS; i++) {
        items[i].type = types[i];
        items[i].payloads = &payloads[i];
        items[i].payload_count = types[i] == FOVEA_ITEM_FRAMES ? FRAMES : 1;
        items[i].format = formats[i];
        items[i].width = formats[i] ? WIDTH : 0;
        items[i].height = formats[i] ? HEIGHT : 0;
    }
    items[2].stride = PADDED_WIDTH;
    items[2].matrix = "bt709";
    items[2].range = "full";
    items[3].timestamps = frame_times;

    request->items = items;
    request->item_count = ITEMS;
    request->output = FOVEA_OUTPUT_TOKENS;
    request->normalize = true;
    request->min_pixels = 6000;
    request->max_pixels = 20000;
    request->total_pixels = 100000;
    request->priority = 2;
    request->client = 7;
    request->stream = "camera";
}

static void show_info(const fovea_info *info)
{
    SHOW_TEXT(info->model);
    SHOW_TEXT(info->family);
    SHOW_TEXT(info->fingerprint);
    SHOW(info->dim);
    SHOW(info->temporal);
    SHOW(info->pooled_by_default);
    SHOW(info->default_max_pixels);
    SHOW(info->default_total_pixels);
    SHOW_TEXT(info->options.model);
    SHOW(info->options.decode_threads);
    SHOW(info->options.max_source_pixels);
    SHOW(info->options.max_sampled_frames);
    SHOW_REAL(info->options.watchdog_ms);
    SHOW(info->memory.weights > 0);
    SHOW(info->memory.pinned);
    SHOW(info->memory.decoding);
}

static void show_job(const fovea_job *job)
{
    SHOW(job->error.status);
    SHOW(job->count);
    SHOW_TEXT(job->fingerprint);
    SHOW(job->patches);
    SHOW(job->timing.total_ms > 0);
    SHOW(job->decoded_bytes);
    for (const fovea_result *result = job->results; result < job->results + job->count; result++) {
        SHOW_TEXT(fovea_status_name(result->error.status));
        if (result->error.status != FOVEA_OK)
            continue;
        printf("rank %d shape %lld %lld grid %d %d %d frames %d\n", result->rank, (long long)result->shape[0],
               (long long)result->shape[1], result->grid_thw[0], result->grid_thw[1], result->grid_thw[2],
               result->frame_count);
        show_floats("data", (const float *)result->data, result->bytes / sizeof(float));
        if (result->timestamps)
            SHOW_REAL(result->timestamps[result->grid_thw[0] - 1]);
    }
}

static void embed(fovea_engine *engine)
{
    fovea_request *request = NEW(fovea_request, 1);
    fill_request(request, NEW(fovea_item, ITEMS));
    fovea_job *job;
    must(fovea_embed(engine, request, &job, &err));
    show_job(job);
    fovea_job_free(job);
}

typedef struct waiter {
    sem_t done;
    size_t item, bytes; /* of the parts */
} waiter;

static void on_part(void *user, fovea_job *job, const fovea_part *part)
{
    (void)job;
    ((waiter *)user)->item = part->item;
    ((waiter *)user)->bytes += part->bytes;
}

static void on_done(void *user, fovea_job *job)
{
    (void)job;
    sem_post(&((waiter *)user)->done);
}

static void plan_and_submit(fovea_engine *engine)
{
    fovea_request *request = NEW(fovea_request, 1);
    fill_request(request, NEW(fovea_item, ITEMS));
    fovea_job *job;
    must(fovea_plan(engine, request, &job, &err));
    job->results[2].data = NEW(char, job->results[2].bytes);

    waiter *parts = NEW(waiter, 1);
    sem_init(&parts->done, 0, 0);
    fovea_watch_parts(job, on_part);
    fovea_submit(job, on_done, parts);
    while (sem_wait(&parts->done) != 0)
        continue;
    fovea_cancel(job);
    show_job(job);
    SHOW(parts->item);
    SHOW(parts->bytes);
    fovea_job_free(job);
}

static void show_statistics(fovea_engine *engine)
{
    fovea_stats *stats = NEW(fovea_stats, 1);
#ifdef __cplusplus
    new (stats) fovea_stats(fovea_statistics(engine)); /* the callee writes there directly, not into a copy */
#else
    *stats = fovea_statistics(engine);
#endif
    SHOW(stats->segments);
    SHOW(stats->patches);
    SHOW(stats->compute_ms > 0);
#ifdef HEADERS_FROM_A_LATER_RELEASE
    stats->later = -1;
    fovea_statistics_sized(engine, stats, sizeof *stats);
    if (stats->later)
        abort();
#endif
}

static void quantize(void)
{
    fovea_options *options = NEW(fovea_options, 1);
    fill_options(options);
    options->precision = "fp8";
    options->keep_layers = "*.down";
    must(fovea_quantize(options, "quantized", &err));
    SHOW(access("quantized/model.safetensors", R_OK));
}

static void measure_layers(void)
{
    fovea_options *options = NEW(fovea_options, 1);
    fill_options(options);
    options->precision = "fp8";
    options->measure_layers = true;
    fovea_engine *engine;
    must(fovea_open(options, &engine, &err));
    embed(engine);
    fovea_layer_loss *losses = NEW(fovea_layer_loss, 3);
    SHOW(fovea_layer_losses(engine, losses, 3));
    for (int i = 0; i < 3; i++)
        printf("%s %e\n", losses[i].name, losses[i].error);
    fovea_close(engine);
}

int main(void)
{
    fovea_options *options = NEW(fovea_options, 1);
    fill_options(options);
    fovea_engine *engine;
    must(fovea_open(options, &engine, &err));
    show_info(fovea_describe(engine));
    embed(engine);
    plan_and_submit(engine);
    show_statistics(engine);
    must(fovea_health(engine, &err));
    fovea_close(engine);
    options->fault = "nonsense"; /* the refusal shows that the library reads as far as the last field */
    SHOW_TEXT(fovea_status_name(fovea_open(options, &engine, &err)));
    quantize();
    measure_layers();
    return 0;
}
