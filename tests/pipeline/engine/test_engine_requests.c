/* Options, planning and limits: what the engine accepts, and what it says of the rest. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/minifloat.h"
#include "tests/pipeline/engine/fixture.h"

static const fovea_request plain;

static void refuse_options(fovea_options options, fovea_status status, const char *words)
{
    fovea_engine *engine;
    fovea_error err;
    assert_int_equal(try_engine(options, &engine, &err), status);
    assert_null(engine);
    assert_error(&err, status, words);
}

static void wrong_options_are_named(void **state)
{
    (void)state;
    refuse_options((fovea_options){.device = "tpu"}, FOVEA_BAD_REQUEST, "device is \"tpu\"");
    refuse_options((fovea_options){.device = "cuda:"}, FOVEA_BAD_REQUEST, "cuda:N");
    refuse_options((fovea_options){.device = "cuda:1"}, FOVEA_UNSUPPORTED, "there is no GPU 1");
    refuse_options((fovea_options){.precision = "half"}, FOVEA_BAD_REQUEST, "precision is \"half\"");
    refuse_options((fovea_options){.jpeg_decoder = "stb"}, FOVEA_BAD_REQUEST, "jpeg_decoder is \"stb\"");
    refuse_options((fovea_options){.device = "cpu", .jpeg_decoder = "nvjpeg"}, FOVEA_UNSUPPORTED,
                   "needs a GPU");
    refuse_options((fovea_options){.batch_patches = -1}, FOVEA_BAD_REQUEST, "batch_patches is -1");
    refuse_options((fovea_options){.max_pixels = 1000}, FOVEA_BAD_REQUEST, "one token takes 32 x 32");
    refuse_options((fovea_options){.batch_wait_ms = NAN}, FOVEA_BAD_REQUEST, "batch_wait_ms");
    refuse_options((fovea_options){.watchdog_ms = 1}, FOVEA_BAD_REQUEST, "watchdog_ms is 1");
    refuse_options((fovea_options){.fault = "hang:0"}, FOVEA_BAD_REQUEST, "fault is \"hang:0\"");
    refuse_options((fovea_options){.model = "/no/such/folder"}, FOVEA_BAD_REQUEST, "neither a folder");
    refuse_options((fovea_options){.model = QWEN "/config.json"}, FOVEA_BAD_REQUEST, "is a file");
}

static void auto_falls_back_and_cuda_does_not(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    assert_string_equal(fovea_describe(engine)->options.device, "cuda:0");
    assert_string_equal(fovea_describe(engine)->numerics, "Mock GPU (mock), bf16, libjpeg-turbo");
    fovea_close(engine);

    mock.absent = true;
    engine = open_engine((fovea_options){0});
    assert_string_equal(fovea_describe(engine)->options.device, "cpu");
    assert_string_equal(fovea_describe(engine)->options.precision, "fp32");
    assert_non_null(strstr(fovea_describe(engine)->device_choice, "there is no GPU 0"));
    fovea_close(engine);
    refuse_options((fovea_options){.device = "cuda"}, FOVEA_UNSUPPORTED, "there is no GPU 0");
}

static fovea_options defaults_on(fv_backend backend)
{
    fv_model *model;
    fv_device_settings device = {0};
    fovea_error err;
    backend.ops = &mock_gpu;
    assert_int_equal(fv_model_open(QWEN, &model, &err), FOVEA_OK);
    fv_model_settings settings = {.model = model};
    fv_fit_device(&device, &backend, 0);
    assert_int_equal(fv_fit_model(&settings, &device, &backend, &err), FOVEA_OK);
    fv_model_close(model);
    return settings.options;
}

static void defaults_suit_the_device(void **state)
{
    (void)state;
    const size_t much = (size_t)64 << 30;
    const fovea_options big = defaults_on((fv_backend){.total_memory = much});
    assert_int_equal(big.max_pixels, 16777216);
    assert_int_equal(big.batch_patches, 16384);
    assert_true(big.max_source_pixels > 200000000);

    const fv_backend modest[] = {{.total_memory = (size_t)8 << 30},
                                 {.total_memory = much, .integrated = true},
                                 {.total_memory = much, .host_memory = true}};
    for (size_t i = 0; i < FV_COUNT(modest); i++) {
        const fovea_options options = defaults_on(modest[i]);
        assert_int_equal(options.max_pixels, 1024 * 1024);
        assert_true(options.batch_patches <= 4096);
    }
}

static void refuse_request(fovea_engine *engine, fovea_request request, fovea_status status,
                           const char *words)
{
    const fovea_payload file = noise_jpeg(8, 8, 0);
    fovea_job *job;
    fovea_error err;
    assert_int_equal(try_plan(engine, request, &file, 1, &job, &err), status);
    assert_null(job);
    assert_error(&err, status, words);
}

static void wrong_requests_fail_whole(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.device = "cpu"});
    refuse_request(engine, (fovea_request){.max_pixels = 25601}, FOVEA_TOO_LARGE, "the limit is 25600");
    refuse_request(engine, (fovea_request){.min_pixels = 25601}, FOVEA_TOO_LARGE, "min_pixels");
    refuse_request(engine, (fovea_request){.max_pixels = -1}, FOVEA_BAD_REQUEST, "max_pixels is -1");
    refuse_request(engine, (fovea_request){.min_pixels = 9, .max_pixels = 8}, FOVEA_BAD_REQUEST, "above");
    refuse_request(engine, (fovea_request){.deadline_ms = -1}, FOVEA_BAD_REQUEST, "deadline_ms");
    refuse_request(engine, (fovea_request){.dtype = (fovea_dtype)6}, FOVEA_BAD_REQUEST, "dtype is 6");
    refuse_request(engine, (fovea_request){.fingerprint = "abc"}, FOVEA_MISMATCH,
                   fovea_describe(engine)->fingerprint);
    fovea_job *job;
    assert_int_equal(fovea_embed(engine, &plain, &job, NULL), FOVEA_BAD_REQUEST);
    fovea_close(engine);

    engine = open_engine((fovea_options){.model = DINO, .device = "cpu"});
    refuse_request(engine, (fovea_request){.max_pixels = 1024}, FOVEA_UNSUPPORTED, "one size");
    fovea_close(engine);
}

static bool has_fingerprint(fovea_options options, fovea_request request, const char *fingerprint)
{
    fovea_engine *engine = open_engine(options);
    const fovea_payload file = noise_jpeg(8, 8, 0);
    fovea_job *job = plan_files(engine, request, &file, 1);
    fovea_close(engine);
    const bool same = !strcmp(job->fingerprint, fingerprint);
    fovea_job_free(job);
    return same;
}

static void the_fingerprint_follows_weights_and_bounds_alone(void **state)
{
    (void)state;
    const fovea_options cpu = {.device = "cpu"}, roomier = {.device = "cpu", .max_pixels = 30000};
    fovea_engine *engine = open_engine(cpu);
    const char *print = fovea_describe(engine)->fingerprint;
    assert_int_equal(strlen(print), 32);

    assert_true(has_fingerprint((fovea_options){.model = QWEN "/.", .device = "cuda", .batch_patches = 32},
                                (fovea_request){.dtype = FOVEA_F16, .fingerprint = print}, print));
    assert_true(has_fingerprint(roomier, (fovea_request){.max_pixels = 25600}, print));
    assert_false(has_fingerprint(roomier, plain, print));
    assert_false(has_fingerprint(cpu, (fovea_request){.min_pixels = 2048}, print));
    assert_false(has_fingerprint((fovea_options){.device = "cpu", .max_sampled_frames = 8}, plain, print));
    assert_false(has_fingerprint((fovea_options){.model = DINO, .device = "cpu"}, plain, print));
    fovea_close(engine);
}

static void a_plan_tells_shapes(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){.device = "cpu"});
    const fovea_payload file = noise_jpeg(128, 64, 1);
    fovea_job *job = plan_files(engine, (fovea_request){.dtype = FOVEA_BF16}, &file, 1);
    assert_int_equal(job->results->rank, 2);
    assert_memory_equal(job->results->shape, ((int64_t[]){8, 72, 0}), sizeof job->results->shape);
    assert_memory_equal(job->results->grid_thw, ((int[]){1, 4, 8}), sizeof job->results->grid_thw);
    assert_int_equal(job->results->bytes, 8 * 72 * 2);
    assert_int_equal(job->patches, 32);
    fovea_job_free(job);

    /* Below the checkpoint's min_pixels of 4096, which gives way. */
    const fovea_payload small = noise_jpeg(32, 32, 1);
    job = plan_files(engine, (fovea_request){.output = FOVEA_OUTPUT_POOLED, .max_pixels = 1024}, &small, 1);
    assert_int_equal(job->results->rank, 1);
    assert_int_equal(job->results->shape[0], 24);
    assert_int_equal(job->patches, 4);
    fovea_job_free(job);
    fovea_close(engine);
}

static void bad_items_fail_alone(void **state)
{
    (void)state;
    const fovea_payload good = noise_jpeg(90, 70, 1);
    const fovea_payload files[] = {
        {"not a picture", 13},   good, {good.data, good.bytes / 2}, {0}, noise_jpeg(1100, 1000, 2),
        noise_jpeg(900, 900, 3), good, noise_jpeg(402, 2, 4),
    };
    for (int gpu = 0; gpu < 2; gpu++) {
        fovea_engine *engine = open_engine((fovea_options){
            .device = gpu ? "cuda" : "cpu", .max_source_pixels = 1000000, .decode_bytes = 2 << 20});
        fovea_job *alone = embed_files(engine, plain, &good, 1);
        fovea_job *job = embed_files(engine, plain, files, FV_COUNT(files));
        assert_int_equal(job->error.status, FOVEA_OK);
        assert_int_not_equal(job->results[0].error.status, FOVEA_OK);
        assert_true(same_result(&job->results[1], alone->results));
        assert_error(&job->results[2].error, FOVEA_BAD_MEDIA, "JPEG");
        assert_error(&job->results[3].error, FOVEA_BAD_MEDIA, "empty");
        assert_error(&job->results[4].error, FOVEA_TOO_LARGE, "max_source_pixels is 1000000");
        assert_error(&job->results[5].error, FOVEA_TOO_LARGE, "decode_bytes is 2097152");
        assert_true(same_result(&job->results[6], alone->results));
        assert_error(&job->results[7].error, FOVEA_UNSUPPORTED, "200");
        fovea_job_free(job);

        job = embed_files(engine, plain, files, 1);
        assert_int_equal(job->error.status, FOVEA_OK);
        assert_int_equal(fovea_queued_patches(engine), 0);
        fovea_close(engine);
        fovea_cancel(job);
        fovea_job_free(job);
        fovea_job_free(alone);
    }
}

static void thin_pictures_fit_or_are_refused(void **state)
{
    (void)state;
    const fovea_payload files[] = {noise_jpeg(200, 1, 1), noise_jpeg(31, 6200, 2), noise_jpeg(6000, 30, 3)};
    fovea_engine *engine = open_engine((fovea_options){.device = "cuda", .max_pixels = 4096});
    fovea_job *job = embed_files(engine, plain, files, FV_COUNT(files));
    for (size_t i = 0; i < job->count; i++) {
        assert_int_equal(job->results[i].error.status, FOVEA_OK);
        assert_true(job->results[i].shape[0] * 32 * 32 > 4096);
    }
    fovea_job_free(job);
    fovea_close(engine);

    /* Scaling up to min_pixels rounds both sides up. */
    engine = open_engine((fovea_options){.device = "cuda", .max_pixels = 65536});
    const fovea_payload strip = noise_jpeg(60, 1, 4);
    job = embed_files(engine, (fovea_request){.min_pixels = 65536}, &strip, 1);
    assert_error(&job->results->error, FOVEA_TOO_LARGE, "memory is planned for");
    fovea_job_free(job);
    fovea_close(engine);
}

static void a_thin_crop_costs_no_memory_for_the_uncropped_size(void **state)
{
    (void)state;
    /* Resized whole, either would take 400 MB. */
    const fovea_payload files[] = {noise_jpeg(1, 40000, 1), noise_jpeg(40000, 1, 2)};
    fovea_engine *engine = open_engine((fovea_options){.model = DINO, .decode_bytes = 8 << 20});
    fovea_job *job = embed_files(engine, plain, files, 2);
    assert_int_equal(job->results[0].error.status, FOVEA_OK);
    assert_int_equal(job->results[1].error.status, FOVEA_OK);
    fovea_job_free(job);
    fovea_close(engine);
}

static void results_go_to_the_callers_memory(void **state)
{
    (void)state;
    enum { BYTES = 4 * 72 * sizeof(float) };
    const fovea_payload file = noise_jpeg(64, 64, 1), files[] = {file, file};
    for (int gpu = 0; gpu < 2; gpu++) {
        _Alignas(16) uint8_t memory[2][BYTES + 16];
        memset(memory, 0x5a, sizeof memory);
        fovea_engine *engine = open_engine((fovea_options){.device = gpu ? "cuda" : "cpu"});
        fovea_job *owned = embed_files(engine, plain, &file, 1), *job = plan_files(engine, plain, files, 2);
        job->results[0].data = memory[0];
        job->results[1].data = memory[1] + 4;
        pending_job one;
        submit(&one, job);
        fovea_close(engine);
        assert_int_equal(one.answers, 1);
        assert_error(&job->results[1].error, FOVEA_BAD_REQUEST, "aligned");
        assert_int_equal(await(&one), FOVEA_OK);
        assert_memory_equal(memory[0], owned->results->data, BYTES);
        assert_int_equal(memory[0][BYTES], 0x5a);
        fovea_job_free(owned);
    }
}

/* The largest difference between a row of floats and what a small type made of it, over the row's peak. */
static float worst_loss(fovea_dtype dtype, const float *exact, const uint8_t *row, int cols)
{
    float scale, peak = 0, worst = 0;
    memcpy(&scale, row + cols, sizeof scale);
    for (int col = 0; col < cols; col++) {
        const float code = dtype == FOVEA_INT8 ? (float)(int8_t)row[col] : fv_e4m3_value(row[col]);
        peak = fmaxf(peak, fabsf(exact[col]));
        worst = fmaxf(worst, fabsf(code * scale - exact[col]));
    }
    return worst / peak;
}

static void small_types_decode_to_the_floats(void **state)
{
    (void)state;
    enum { ROWS = 6, COLS = 72 };
    const fovea_payload file = noise_jpeg(96, 64, 1);
    for (int gpu = 0; gpu < 2; gpu++) {
        fovea_engine *engine = open_engine((fovea_options){.device = gpu ? "cuda" : "cpu"});
        fovea_job *jobs[FOVEA_BINARY + 1];
        for (fovea_dtype dtype = FOVEA_F32; dtype <= FOVEA_BINARY; dtype++)
            jobs[dtype] = embed_files(engine, (fovea_request){.dtype = dtype}, &file, 1);
        assert_int_equal(jobs[FOVEA_INT8]->results->bytes, ROWS * (COLS + 4));
        assert_int_equal(jobs[FOVEA_FP8]->results->bytes, ROWS * (COLS + 4));
        assert_int_equal(jobs[FOVEA_BINARY]->results->bytes, ROWS * COLS / 8);
        assert_int_equal(jobs[FOVEA_BINARY]->results->shape[1], COLS);

        const float *exact = jobs[FOVEA_F32]->results->data;
        const uint8_t *int8 = jobs[FOVEA_INT8]->results->data, *fp8 = jobs[FOVEA_FP8]->results->data;
        const uint8_t *bits = jobs[FOVEA_BINARY]->results->data;
        for (size_t row = 0; row < ROWS; row++) {
            assert_true(worst_loss(FOVEA_INT8, exact + row * COLS, int8 + row * (COLS + 4), COLS) <
                        0.501 / 127);
            assert_true(worst_loss(FOVEA_FP8, exact + row * COLS, fp8 + row * (COLS + 4), COLS) <
                        16.01 / 448);
        }
        for (int i = 0; i < ROWS * COLS; i++)
            assert_int_equal(bits[i / 8] >> (7 - i % 8) & 1, exact[i] > 0);
        for (size_t i = 0; i < FV_COUNT(jobs); i++)
            fovea_job_free(jobs[i]);
        fovea_close(engine);
    }
}

static void low_precision_is_named_and_fingerprinted(void **state)
{
    (void)state;
    const fovea_options choices[] = {
        {0},
        {.precision = "fp8"},
        {.precision = "int8"},
        {.precision = "nvfp4"},
        {.precision = "nvfp4", .keep_layers = "*.down"},
        {.precision = "nvfp4", .quantize_activations = true},
    };
    const fovea_payload file = noise_jpeg(96, 64, 1);
    fovea_job *jobs[FV_COUNT(choices)];
    for (size_t i = 0; i < FV_COUNT(choices); i++) {
        fovea_engine *engine = open_engine(choices[i]);
        const char *name = i ? choices[i].precision : "bf16";
        assert_string_equal(fovea_describe(engine)->options.precision, name);
        assert_non_null(strstr(fovea_describe(engine)->numerics, name));
        jobs[i] = embed_files(engine, plain, &file, 1);
        assert_int_equal(jobs[i]->results->error.status, FOVEA_OK);
        for (size_t other = 0; other < i; other++) {
            assert_string_not_equal(jobs[i]->fingerprint, jobs[other]->fingerprint);
            assert_false(same_result(jobs[i]->results, jobs[other]->results));
        }
        fovea_close(engine);
    }
    for (size_t i = 0; i < FV_COUNT(jobs); i++)
        fovea_job_free(jobs[i]);
}

static void layer_losses_come_from_the_users_pictures(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){
        .device = "cpu", .precision = "nvfp4", .keep_layers = "*.qkv", .measure_layers = true});
    fovea_layer_loss first;
    assert_true(fovea_layer_losses(engine, &first, 1) > 1);
    assert_false(first.error > 0);
    const fovea_payload file = noise_jpeg(96, 64, 1);
    fovea_job_free(embed_files(engine, plain, &file, 1));
    fovea_layer_losses(engine, &first, 1);
    assert_string_equal(first.name, "blocks.0.proj");
    assert_true(first.error > 0.001 && first.error < 0.5);
    fovea_close(engine);
}

static void stretching_counts_only_where_a_crop_would_cut(void **state)
{
    (void)state;
    const fovea_payload wide = noise_jpeg(200, 60, 1);
    for (int crops = 0; crops < 2; crops++) {
        fovea_engine *engine = open_engine((fovea_options){.model = crops ? DINO : QWEN});
        fovea_job *usual = embed_files(engine, plain, &wide, 1);
        fovea_job *whole = embed_files(engine, (fovea_request){.fit = FOVEA_FIT_STRETCH}, &wide, 1);
        assert_int_equal(whole->results->error.status, FOVEA_OK);
        assert_int_equal(same_result(usual->results, whole->results), !crops);
        assert_int_equal(strcmp(usual->fingerprint, whole->fingerprint) != 0, crops);
        fovea_job_free(usual);
        fovea_job_free(whole);
        fovea_close(engine);
    }
}

static void an_item_given_an_error_is_skipped_and_not_counted(void **state)
{
    (void)state;
    fovea_engine *engine = open_engine((fovea_options){0});
    const fovea_payload file = noise_jpeg(64, 64, 1), files[] = {file, file, file};
    fovea_job *job = plan_files(engine, plain, files, 3);
    job->results[0].error.status = FOVEA_CANCELLED;
    pending_job one;
    submit(&one, job);
    AWAIT(one.answers);
    assert_null(job->results[0].data);
    assert_true(same_result(&job->results[1], &job->results[2]));
    assert_int_equal(await(&one), FOVEA_OK);

    const fovea_stats stats = fovea_statistics(engine);
    assert_int_equal(stats.segments, 2);
    assert_int_equal(stats.patches, 32);
    assert_int_equal(stats.batches == 1 ? stats.batch_fill[3] : stats.batch_fill[1], stats.batches);
    assert_true(stats.decode_ms > 0 && stats.upload_ms > 0 && stats.compute_ms > 0);
    assert_int_equal(stats.decoding_bytes, 0);
    fovea_close(engine);
}

static void the_encoder_is_timed_in_batches(void **state)
{
    (void)state;
    for (int gpu = 0; gpu < 2; gpu++) {
        fovea_engine *engine = open_engine((fovea_options){.device = gpu ? "cuda" : "cpu"});
        double ms[3] = {-1, -1, -1};
        int64_t patches;
        fovea_error err;
        assert_int_equal(fovea_time_encoder(engine, 70, 60, 6, 3, ms, &patches, &err), FOVEA_OK);
        assert_int_equal(patches, 6 * 16);
        assert_true(ms[0] > 0 && ms[1] > 0 && ms[2] > 0);
        assert_int_equal(mock.batches, gpu ? 2 * 3 : 0);
        assert_int_equal(mock.resizes, gpu ? 6 * 3 : 0);
        assert_int_equal(fovea_time_encoder(engine, 0, 60, 1, 1, ms, &patches, &err), FOVEA_BAD_REQUEST);
        assert_int_equal(fovea_time_encoder(engine, 60000, 60000, 1, 1, ms, &patches, &err), FOVEA_TOO_LARGE);
        fovea_close(engine);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(wrong_options_are_named),
        ENGINE_TEST(auto_falls_back_and_cuda_does_not),
        ENGINE_TEST(defaults_suit_the_device),
        ENGINE_TEST(wrong_requests_fail_whole),
        ENGINE_TEST(the_fingerprint_follows_weights_and_bounds_alone),
        ENGINE_TEST(a_plan_tells_shapes),
        ENGINE_TEST(bad_items_fail_alone),
        ENGINE_TEST(thin_pictures_fit_or_are_refused),
        ENGINE_TEST(a_thin_crop_costs_no_memory_for_the_uncropped_size),
        ENGINE_TEST(results_go_to_the_callers_memory),
        ENGINE_TEST(small_types_decode_to_the_floats),
        ENGINE_TEST(low_precision_is_named_and_fingerprinted),
        ENGINE_TEST(layer_losses_come_from_the_users_pictures),
        ENGINE_TEST(stretching_counts_only_where_a_crop_would_cut),
        ENGINE_TEST(an_item_given_an_error_is_skipped_and_not_counted),
        ENGINE_TEST(the_encoder_is_timed_in_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
