/* From file bytes to embeddings through the public interface, against what transformers computed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fovea/fovea.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "pipeline/checkpoint/safetensors.h"

#define GOLDEN FOVEA_TESTS_DIR "/golden"

static const double BOUND = 5e-5;
static const char *const PICTURES[] = {"wide.jpg", "turned.jpg", "odd.png", "grey.png", "translucent.png"};
static const char *const FRAMES[] = {"clip/0.png", "clip/1.png", "clip/2.png"};
enum { COUNT = FV_COUNT(PICTURES), FILES = COUNT + FV_COUNT(FRAMES) };

static uint8_t files[FILES][1 << 15];
static fovea_payload payloads[FILES];
static fovea_item items[COUNT + 1]; /* the last is the clip, for models that pair frames */

static int read_pictures(void **state)
{
    (void)state;
    for (int i = 0; i < FILES; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, GOLDEN "/pictures/%s", i < COUNT ? PICTURES[i] : FRAMES[i - COUNT]);
        FILE *file = fopen(path, "rb");
        if (!file)
            return -1;
        payloads[i] = (fovea_payload){files[i], fread(files[i], 1, sizeof files[i], file)};
        fclose(file);
    }
    for (int i = 0; i < COUNT; i++)
        items[i] = (fovea_item){.payloads = &payloads[i], .payload_count = 1};
    items[COUNT] = (fovea_item){
        .type = FOVEA_ITEM_FRAMES, .payloads = &payloads[COUNT], .payload_count = FV_COUNT(FRAMES)};
    return 0;
}

static double relative_error(const float *ours, const fv_tensor *reference)
{
    double difference = 0, length = 0;
    for (size_t i = 0; i < reference->count; i++) {
        float value;
        fv_to_floats(&value, (const char *)reference->data + i * sizeof value, FV_F32, 1);
        difference += pow((double)ours[i] - value, 2);
        length += pow(value, 2);
    }
    return sqrt(difference / length);
}

static fovea_job *embed(fovea_engine *engine, fovea_output output, int first, size_t count)
{
    fovea_job *job;
    fovea_error err;
    const fovea_request request = {.items = items + first, .item_count = count, .output = output};
    if (fovea_embed(engine, &request, &job, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(job->results[i].error.message, "");
    return job;
}

static void check_output(fovea_engine *engine, const fv_safetensors *expected, fovea_output output)
{
    const int count = COUNT + (json_object_get(fv_safetensors_header(expected), "clip/tokens") != NULL);
    fovea_job *together = embed(engine, output, 0, (size_t)count);
    for (int i = 0; i < count; i++) {
        const fovea_result *r = &together->results[i];
        const fv_shape shape = FV_SHAPE((int)r->shape[0], r->rank == 2 ? (int)r->shape[1] : 0);
        char name[64];
        snprintf(name, sizeof name, "%s/%s", i < COUNT ? PICTURES[i] : "clip",
                 output == FOVEA_OUTPUT_POOLED ? "pooled" : "tokens");
        fv_tensor reference;
        fovea_error err;
        if (fv_safetensors_get(expected, name, shape, &reference, &err) != FOVEA_OK)
            fail_msg("%s", err.message);
        const double error = relative_error(r->data, &reference);
        if (!(error <= BOUND))
            fail_msg("%s is off by %.2g with %s kernels", name, error,
                     fovea_describe(engine)->options.kernels);

        fovea_job *alone = embed(engine, output, i, 1);
        assert_memory_equal(alone->results[0].data, r->data, r->bytes);
        fovea_job_free(alone);
    }
    fovea_job_free(together);
}

static void matches_transformers(void **state)
{
    const char *model = *state, *kernels[] = {NULL, "scalar"};
    char folder[PATH_MAX], file[64];
    snprintf(folder, sizeof folder, GOLDEN "/models/%s", model);
    snprintf(file, sizeof file, "%s.safetensors", model);
    fv_safetensors *expected;
    assert_int_equal(fv_safetensors_open(GOLDEN "/expected", file, &expected, NULL), FOVEA_OK);

    for (size_t k = 0; k < FV_COUNT(kernels); k++) {
        const fovea_options options = {.model = folder, .device = "cpu", .kernels = kernels[k], .threads = 2};
        fovea_engine *engine;
        fovea_error err;
        if (fovea_open(&options, &engine, &err) != FOVEA_OK)
            fail_msg("%s", err.message);
        check_output(engine, expected, FOVEA_OUTPUT_TOKENS);
        check_output(engine, expected, FOVEA_OUTPUT_POOLED);
        fovea_close(engine);
    }
    fv_safetensors_close(expected);
}

#define MODEL(name)                                  \
    {                                                \
        name, matches_transformers, NULL, NULL, name \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL("qwen3_vl"),   MODEL("qwen3_5"),  MODEL("dinov2"), MODEL("dinov2_registers"), MODEL("vit"),
        MODEL("qwen2_5_vl"), MODEL("qwen2_vl"), MODEL("clip"),   MODEL("clip_vision"),      MODEL("siglip"),
        MODEL("naflex"),     MODEL("swin"),     MODEL("dinov3"), MODEL("swin_padded"),
    };
    return cmocka_run_group_tests(tests, read_pictures, NULL);
}
