/* Sizes, layers and logits on the mock GPU: they share batches, and change nobody else's bytes. */
#include "tests/pipeline/engine/fixture.h"

#define TOKENS .output = FOVEA_OUTPUT_TOKENS
#define LAYERS(...) \
    .layers = (const int[]){__VA_ARGS__}, .layer_count = FV_COUNT(((const int[]){__VA_ARGS__}))

enum { MOST_REQUESTS = 10 };

/* Each request runs alone, and then all run as one batch. With `like_cpu`, they also run on the CPU. */
static void expect_the_same_together(const char *model, const fovea_request *requests, size_t count,
                                     bool like_cpu)
{
    mock.marks_uniform_rows = !like_cpu;
    fovea_engine *gpu = open_engine((fovea_options){.model = model, .batch_patches = 5000});
    fovea_engine *cpu = open_engine((fovea_options){.model = model, .device = "cpu"});
    const int creations = mock.creations;
    const fovea_payload file = golden_picture("odd.png");
    fovea_job *alone[MOST_REQUESTS];
    pending_job together[MOST_REQUESTS];
    for (size_t i = 0; i < count; i++)
        alone[i] = embed_files(gpu, requests[i], &file, 1);

    fv_scheduler_begin_service(gpu->device->scheduler, 60000, 60000);
    for (size_t i = 0; i < count; i++)
        submit_copies(&together[i], gpu, requests[i], file, 1);
    AWAIT(decoded_segments(gpu) == (int64_t)count);
    fv_scheduler_begin_service(gpu->device->scheduler, 0, 60000);
    for (size_t i = 0; i < count; i++) {
        AWAIT(together[i].answers);
        assert_true(same_result(together[i].job->results, alone[i]->results));
        fovea_job *on_cpu = embed_files(cpu, requests[i], &file, 1);
        assert_true(!like_cpu || same_result(on_cpu->results, alone[i]->results));
        fovea_job_free(on_cpu);
        fovea_job_free(alone[i]);
        assert_int_equal(await(&together[i]), FOVEA_OK);
    }
    assert_int_equal(fovea_statistics(gpu).batches, 1);
    assert_int_equal(mock.creations, creations);
    fovea_close(cpu);
    fovea_close(gpu);
}

static void sizes_and_layers_mix_in_a_batch(void **state)
{
    (void)state;
    static const struct {
        const char *model;
        int patch;
    } models[] = {{DINO, 14},
                  {MODELS "dinov3", 8},
                  {MODELS "clip", 7},
                  {MODELS "clip_vision", 8},
                  {MODELS "siglip", 7}};
    for (size_t i = 0; i < FV_COUNT(models); i++) {
        const int patch = models[i].patch;
        const fovea_request requests[] = {
            {.size = {2 * patch, 8 * patch}}, /* DINOv2's own number of rows, on another grid */
            {TOKENS},
            {.size = {5 * patch, patch}, LAYERS(2, 0)},
            {.size = {5 * patch, patch}},
            {LAYERS(1, 1, -1), .dtype = FOVEA_BF16},
            {.size = {4 * patch, 4 * patch}, TOKENS},
            {0},
        };
        expect_the_same_together(models[i].model, requests, FV_COUNT(requests), false);
        if (i < 2)
            expect_the_same_together(models[i].model, requests, FV_COUNT(requests), true);
    }
}

static void layers_mix_in_towers_with_mergers_or_levels(void **state)
{
    (void)state;
    const fovea_request requests[] = {{LAYERS(2, 1)}, {TOKENS}, {LAYERS(0)}, {.output = FOVEA_OUTPUT_POOLED}};
    expect_the_same_together(QWEN, requests, FV_COUNT(requests), true);
    expect_the_same_together(MODELS "swin_padded", requests, FV_COUNT(requests), true);
}

static void logits_mix_with_the_rest(void **state)
{
    (void)state;
    const fovea_request requests[] = {{.output = FOVEA_OUTPUT_LOGITS, .size = {84, 28}},
                                      {TOKENS},
                                      {.output = FOVEA_OUTPUT_LOGITS, .dtype = FOVEA_F16},
                                      {LAYERS(-1)},
                                      {0}};
    expect_the_same_together(FOVEA_TESTS_DIR "/golden/classifiers/dinov2_registers-classifier", requests,
                             FV_COUNT(requests), true);
}

static void only_plain_batches_replay_a_graph(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.model = DINO});
    const fovea_payload file = golden_picture("odd.png");
    fovea_job_free(embed_files(engine, (fovea_request){.size = {28, 112}}, &file, 1));
    fovea_job_free(embed_files(engine, (fovea_request){LAYERS(1)}, &file, 1));
    assert_int_equal(mock.replays, 0);
    fovea_job_free(embed_files(engine, (fovea_request){0}, &file, 1));
    fovea_job_free(embed_files(engine, (fovea_request){.size = {56, 56}}, &file, 1));
    assert_int_equal(mock.replays, 2);
    fovea_close(engine);
}

static void layers_run_on_into_the_input_until_that_is_full_too(void **state)
{
    (void)state;
    fovea_engine *gpu = open_engine((fovea_options){.model = DINO});
    fovea_engine *cpu = open_engine((fovea_options){.model = DINO, .device = "cpu"});
    const fovea_payload files[] = {golden_picture("odd.png"), golden_picture("wide.jpg")};
    int layers[FOVEA_MAX_LAYERS];
    for (int i = 0; i < FOVEA_MAX_LAYERS; i++)
        layers[i] = i % 3;
    fovea_request request = {.size = {112, 112}, .layers = layers, .layer_count = 60};
    fovea_job *got = embed_files(gpu, request, files, 2), *expected = embed_files(cpu, request, files, 2);
    assert_true(got->results->bytes > gpu->device->settings.output_bytes);
    assert_true(same_result(&got->results[0], &expected->results[0]));
    assert_true(same_result(&got->results[1], &expected->results[1]));
    fovea_job_free(got);
    fovea_job_free(expected);

    request.layer_count = FOVEA_MAX_LAYERS;
    got = embed_files(gpu, request, files, 1);
    assert_error(&got->results->error, FOVEA_TOO_LARGE, "129 layers");
    fovea_job_free(got);
    fovea_close(cpu);
    fovea_close(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(sizes_and_layers_mix_in_a_batch),
        ENGINE_TEST(layers_mix_in_towers_with_mergers_or_levels),
        ENGINE_TEST(logits_mix_with_the_rest),
        ENGINE_TEST(only_plain_batches_replay_a_graph),
        ENGINE_TEST(layers_run_on_into_the_input_until_that_is_full_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
