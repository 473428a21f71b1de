#include "pipeline/engine/lifecycle/warm.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/measure/timing.h"
#include "pipeline/engine/plan/request.h"

/* A flat picture of 64 x 48. */
static const char jpeg_file[] =
    "\xff\xd8\xff\xe0\x00\x10\x4a\x46\x49\x46\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00\xff\xdb\x00\x43\x00\xff"
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xdb\x00\x43\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    "\xff\xff\xff\xc0\x00\x11\x08\x00\x30\x00\x40\x03\x01\x22\x00\x02\x11\x01\x03\x11\x01\xff\xc4\x00\x14\x00"
    "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xc4\x00\x14\x10\x01\x00\x00\x00"
    "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xc4\x00\x16\x01\x01\x01\x01\x00\x00\x00\x00\x00"
    "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x02\xff\xc4\x00\x14\x11\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00"
    "\x00\x00\x00\x00\x00\x00\x00\xff\xda\x00\x0c\x03\x01\x00\x02\x11\x03\x11\x00\x3f\x00\x00\xca\x80\x00\x00"
    "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x03\xff\xd9";
static const char png_file[] =
    "\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x40\x00\x00\x00\x30\x08\x02"
    "\x00\x00\x00\x2e\x29\xeb\x48\x00\x00\x00\x45\x49\x44\x41\x54\x78\xda\xed\xcf\x01\x09\x00\x30\x08\x00\x30"
    "\x7d\x1a\x23\x1a\xd1\x58\x6f\x21\x08\x5b\x83\xe5\x74\xc5\x65\x2f\x8e\x13\x10\x10\x10\x10\x10\x10\x10\x10"
    "\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\x10\xd8"
    "\xf3\x01\xd1\xd7\x01\xc8\x5d\xf6\x07\x4c\x00\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82";

static const fovea_payload files[] = {{jpeg_file, sizeof jpeg_file - 1}, {png_file, sizeof png_file - 1}};
static const fovea_item items[] = {{.payloads = &files[0], .payload_count = 1},
                                   {.payloads = &files[1], .payload_count = 1}};

/* Leaves two buffers in the budget's cache with their pages mapped: for a 1080p picture, and for its resized
 * copy. */
static void touch_buffers(fv_budget *budget)
{
    enum { COUNT = 2, BYTES = 8 << 20 };
    if (!fv_budget_reserve(budget, (size_t)COUNT * BYTES))
        return;
    fv_buffer *buffers[COUNT];
    for (int i = 0; i < COUNT; i++)
        if ((buffers[i] = fv_buffer_take(budget, BYTES)))
            memset(buffers[i]->data, 0, BYTES);
    for (int i = 0; i < COUNT; i++)
        fv_buffer_return(budget, buffers[i]);
}

/* Here and below, limits may be so tight that the picture is refused. Only the device's failure counts. */
static void embed(fovea_engine *engine, fovea_request request)
{
    fv_job *job;
    request.items = items;
    request.min_pixels = engine->settings.model_info->fixed_size ? 0 : 1; /* no need to enlarge it */
    if (fv_plan_job(&engine->settings, engine->digest, &request, &job, NULL) != FOVEA_OK)
        return;
    FV_FOR_EACH_SEGMENT (segment,
                         job->items) /* so small a JPEG would otherwise never load the device's decoder */
        if (segment->jpeg_place == FV_JPEG_WHERE_FASTER)
            segment->jpeg_place = FV_JPEG_ON_DEVICE;
    fv_scheduler_submit_and_wait(engine->device->scheduler, job);
    fv_job_free(job);
}

static void embed_every_form(fovea_engine *engine)
{
    for (fovea_output output = FOVEA_OUTPUT_TOKENS; output <= FOVEA_OUTPUT_POOLED; output++)
        for (fovea_dtype dtype = FOVEA_F32; dtype <= FOVEA_BINARY; dtype++)
            embed(engine, (fovea_request){.item_count = FV_COUNT(items),
                                          .output = output,
                                          .dtype = dtype,
                                          .normalize = dtype == FOVEA_F16});
    embed(engine, (fovea_request){.item_count = 1, .output = FOVEA_OUTPUT_LOGITS});
}

/* A device picks its kernels by the size of the batch. The last and largest also tells the dispatcher the
 * device's speed. */
static void encode_growing_batches(fovea_engine *engine)
{
    const fv_batch_usage *capacity = &engine->settings.vision_tower.capacity;
    int64_t patches = 0;
    double ms = 0;
    for (int count = 1; patches < capacity->patches && count / 2 < capacity->segments; count *= 2)
        if (fv_time_encoder(engine, 500, 375, count, 1, &ms, &patches, NULL) != FOVEA_OK)
            return;
    fv_scheduler_set_ms_per_row(engine->device->scheduler, &engine->settings.vision_tower,
                                patches ? ms / (double)patches : 0);
}

/* Copies of a text that fills the tower's length, as one batch. */
static void embed_texts(fovea_engine *engine, int count)
{
    char words[2 * FV_MAX_TEXT_TOKENS];
    for (size_t i = 0; i < sizeof words; i++)
        words[i] = i % 2 ? ' ' : 'a';
    const fovea_payload text = {words, sizeof words};
    fovea_item *texts = calloc((size_t)count, sizeof *texts);
    for (int i = 0; texts && i < count; i++)
        texts[i] = (fovea_item){.type = FOVEA_ITEM_TEXT, .payloads = &text, .payload_count = 1};
    const fovea_request request = {.items = texts, .item_count = (size_t)count};
    fv_job *job;
    if (fv_plan_job(&engine->settings, engine->digest, &request, &job, NULL) == FOVEA_OK) {
        fv_scheduler_submit_and_wait(engine->device->scheduler, job);
        fv_job_free(job);
    }
    free(texts);
}

static void warm_text_tower(fovea_engine *engine)
{
    const int fit = engine->settings.text_tower.capacity.rows / fv_text_describe(engine->text)->max_tokens;
    const int most =
        engine->device->settings.host_memory ? 1 : FV_MIN(fit, engine->settings.text_tower.capacity.segments);
    for (int count = 1; count / 2 < most; count *= 2)
        embed_texts(engine, FV_MIN(count, most));
}

static void warm_towers(fovea_engine *engine)
{
    if (engine->device->settings.host_memory) {
        embed(engine, (fovea_request){.item_count = 1});
    } else {
        embed_every_form(engine);
        encode_growing_batches(engine);
    }
    if (engine->text)
        warm_text_tower(engine);
}

/* libjpeg takes a few rows of the picture from the heap, and each thread has a heap of its own. */
static void touch_heap(void)
{
    enum { COUNT = 4, BYTES = 64 << 10, PAGE = 4096 };
    volatile char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = malloc(BYTES);
        for (int at = 0; blocks[i] && at < BYTES; at += PAGE)
            blocks[i][at] = 0;
    }
    for (int i = 0; i < COUNT; i++)
        free((void *)blocks[i]);
}

static void decode_once(const fv_segment_decoder *decoder, fv_job_segment segment)
{
    size_t reserved = fv_decode_need(&segment);
    if (!fv_budget_reserve(decoder->budget, reserved))
        return;
    fovea_error seen_in_health;
    fv_decode_segment(decoder, &segment, &reserved, &seen_in_health);
    fv_free_pixels(&segment, decoder->budget);
    fv_budget_release(decoder->budget, reserved);
}

static void warm_worker(void *context, const fv_segment_decoder *decoder)
{
    fv_device *device = context;
    fovea_engine *engine = device->engines;
    touch_heap();
    /* A worker may launch batches on a GPU, and drivers keep state for each thread. */
    double ms;
    int64_t patches;
    if (!device->settings.host_memory)
        fv_time_encoder(engine, 64, 48, 1, 1, &ms, &patches, NULL);

    fv_job *job;
    const fovea_request request = {.items = items, .item_count = 1};
    if (fv_plan_job(&engine->settings, engine->digest, &request, &job, NULL) != FOVEA_OK)
        return;
    FV_FOR_EACH_SEGMENT (segment, job->items) {
        segment->jpeg_place = FV_JPEG_ON_HOST;
        decode_once(decoder, *segment);
    }
    fv_job_free(job);
}

fovea_status fv_start_and_warm_up(fv_device *device, fovea_error *err)
{
    FV_TRY(fv_scheduler_start(device->scheduler, warm_worker, device, err));
    touch_buffers(device->budget);
    FV_FOR_EACH_ENGINE (engine, device)
        warm_towers(engine);
    return fv_scheduler_health(device->scheduler, err);
}
