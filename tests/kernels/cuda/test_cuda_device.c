/* The CUDA back end's choice of kernels, its errors, and its weight arena. */
#include <string.h>

#include "kernels/cuda/linear/weight_arena.h"
#include "tests/kernels/cuda/fake/gpu.h"

static const size_t MIB = 1 << 20;

static void each_card_gets_its_kernels(void **state)
{
    (void)state;
    static const struct {
        int capability;
        fv_dtype precision;
        const char *asked, *chosen;
        bool fp8, overlap;
    } cards[] = {
        {80, FV_BF16, NULL, "sm80", false, false},    {87, FV_F16, NULL, "sm80", false, false},
        {89, FV_BF16, NULL, "sm80", true, false},     {89, FV_F16, NULL, "sm80", false, false},
        {90, FV_BF16, NULL, "sm90", true, true},      {90, FV_F16, NULL, "sm90", false, true},
        {90, FV_F32, NULL, "cublas", false, true},    {90, FV_BF16, "sm80", "sm80", true, true},
        {87, FV_F32, "sm80", "cublas", false, false}, {86, FV_BF16, "cublas", "cublas", false, false},
        {100, FV_BF16, NULL, "cublas", true, true},   {110, FV_BF16, NULL, "cublas", true, true},
        {120, FV_BF16, NULL, "sm80", true, true},     {130, FV_BF16, NULL, "cublas", true, true},
    };
    for (size_t i = 0; i < FV_COUNT(cards); i++) {
        fake_driver = (fake_driver_state){.capability = cards[i].capability};
        const fv_backend_options options = {.precision = cards[i].precision, .kernels = cards[i].asked};
        fv_backend *b = fv_cuda_open(NULL, &options, NULL);
        assert_non_null(b);
        assert_string_equal(b->kernels, cards[i].chosen);
        assert_int_equal(b->activations, cards[i].precision);
        const bool int8 = cards[i].precision == FV_BF16;
        assert_int_equal(b->weight_formats,
                         1 << FV_WEIGHTS_NVFP4 | int8 << FV_WEIGHTS_INT8 | cards[i].fp8 << FV_WEIGHTS_FP8);
        assert_int_equal(((fv_cuda *)b)->overlap_launches, cards[i].overlap);
        fv_cuda_close(b);
    }
}

static void a_refusal_says_why(void **state)
{
    (void)state;
    static const struct {
        int capability;
        fv_backend_options options;
        const char *message;
    } refusals[] = {
        {0, {.precision = FV_BF16}, "the NVIDIA driver is missing"},
        {75, {.precision = FV_F16}, "compute capability 7.5; fovea needs 8.0"},
        {90, {.device = 1}, "there is no GPU 1: this machine shows 1"},
        {90, {.device = -1}, "there is no GPU -1"},
        {90, {.precision = FV_BF16, .kernels = "avx2"}, "kernels \"avx2\""},
        {90,
         {.precision = FV_F32, .kernels = "sm90"},
         "need a Hopper GPU and 16 bits, not Fake GPU and fp32"},
        {100, {.precision = FV_BF16, .kernels = "sm90"}, "need a Hopper GPU"},
    };
    for (size_t i = 0; i < FV_COUNT(refusals); i++) {
        fake_driver = (fake_driver_state){.capability = refusals[i].capability};
        fovea_error err;
        assert_null(fv_cuda_open(NULL, &refusals[i].options, &err));
        assert_int_equal(err.status, FOVEA_UNSUPPORTED);
        if (!strstr(err.message, refusals[i].message))
            fail_msg("\"%s\" lacks \"%s\"", err.message, refusals[i].message);
    }
}

static void a_card_that_cannot_be_used_is_refused_when_it_opens(void **state)
{
    (void)state;
    const fv_backend_options options = {.precision = FV_BF16};
    fovea_error err;
    fake_driver = (fake_driver_state){.capability = 87, .compiled_for = -1};
    assert_null(fv_cuda_open(NULL, &options, &err));
    assert_int_equal(err.status, FOVEA_UNSUPPORTED);
    assert_string_equal(
        err.message,
        "this build has no kernels for Fake GPU (another error): build with FOVEA_CUDA_ARCHS=87");
    fake_driver = (fake_driver_state){.capability = 87, .forbidden = true};
    assert_null(fv_cuda_open(NULL, &options, &err));
    assert_non_null(strstr(err.message, "the groups video and render"));
}

static void launches_overlap_only_if_the_kernels_wait_for_each_other(void **state)
{
    (void)state;
    for (int target = 80; target <= 90; target += 10) {
        fake_driver = (fake_driver_state){.capability = 120, .compiled_for = target};
        fv_backend *b = fv_cuda_open(NULL, &(fv_backend_options){.precision = FV_BF16}, NULL);
        assert_int_equal(((fv_cuda *)b)->overlap_launches, target == 90);
        fv_cuda_close(b);
    }
}

static void every_later_wait_reports_the_first_fault(void **state)
{
    (void)state;
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    fv_cuda_fault(gpu.stream->cuda, "GEMM", "first");
    fv_cuda_fault(gpu.stream->cuda, "norm", "second");
    for (int i = 0; i < 2; i++) {
        fovea_error err;
        assert_int_equal(fv_cuda_stream_wait(gpu.stream, &err), FOVEA_INTERNAL);
        assert_string_equal(err.message, "the GPU failed (GEMM): first");
    }
    fv_cuda_stream_destroy(gpu.stream);
    fv_cuda_close(gpu.backend);
}

static void weights_share_an_allocation_until_the_last_is_gone(void **state)
{
    (void)state;
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    fv_weight_arena *arena = fv_weight_arena_create(gpu.backend, NULL);
    static const size_t sizes[] = {1, 256, 257, 100000, 3};
    char *pieces[FV_COUNT(sizes)];
    for (size_t i = 0; i < FV_COUNT(sizes); i++) {
        pieces[i] = fv_weight_arena_take(arena, sizes[i], NULL);
        assert_on_device(pieces[i], sizes[i]);
        if (i)
            assert_ptr_equal(pieces[i], pieces[i - 1] + FV_ROUND_UP(sizes[i - 1], FV_CUDA_ALIGNMENT));
    }
    fv_weight_arena_give_back(arena, NULL);
    for (size_t i = 0; i < FV_COUNT(sizes); i++) {
        assert_int_equal(fake_driver.allocations, 1);
        fv_weight_arena_give_back(arena, pieces[i]);
    }
    assert_int_equal(fake_driver.allocations, 0);
    fv_weight_arena_destroy(arena);
    close_fake_gpu(gpu);
}

static void the_arena_wastes_little(void **state)
{
    (void)state;
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    fv_weight_arena *arena = fv_weight_arena_create(gpu.backend, NULL);

    /* Three of these fit 32 MiB, so an allocation is cut down to 27 and rounded up to 28. */
    char *nines[4];
    for (size_t i = 0; i < FV_COUNT(nines); i++) {
        nines[i] = fv_weight_arena_take(arena, 9 * MIB, NULL);
        assert_on_device(nines[i], 9 * MIB);
        assert_int_equal(fake_driver.bytes, (i / 3 + 1) * 28 * MIB);
    }
    /* A piece takes the smallest gap that holds it, and a large one gets an allocation to itself. */
    char *small = fv_weight_arena_take(arena, MIB, NULL),
         *large = fv_weight_arena_take(arena, 41 * MIB, NULL);
    assert_ptr_equal(small, nines[2] + 9 * MIB);
    assert_int_equal(fake_driver.bytes, (28 + 28 + 42) * MIB);

    fv_weight_arena_give_back(arena, nines[3]);
    assert_int_equal(fake_driver.bytes, (28 + 42) * MIB);
    char *const rest[] = {small, nines[0], large, nines[2], nines[1]};
    for (size_t i = 0; i < FV_COUNT(rest); i++)
        fv_weight_arena_give_back(arena, rest[i]);
    fv_weight_arena_destroy(arena);
    close_fake_gpu(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_card_gets_its_kernels),
        cmocka_unit_test(a_refusal_says_why),
        cmocka_unit_test(a_card_that_cannot_be_used_is_refused_when_it_opens),
        cmocka_unit_test(launches_overlap_only_if_the_kernels_wait_for_each_other),
        cmocka_unit_test(every_later_wait_reports_the_first_fault),
        cmocka_unit_test(weights_share_an_allocation_until_the_last_is_gone),
        cmocka_unit_test(the_arena_wastes_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
