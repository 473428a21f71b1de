/* Which attention kernel the CUDA back end chooses, and the work list that it gives to it. */
#include "kernels/cuda/attention/select.h"
#include "tests/kernels/cuda/fake/gpu.h"

enum { HEADS = 3, HEAD_DIM = 72, WIDTH = HEADS * HEAD_DIM, STRIDE = 704 };

static char qkv[STRIDE * sizeof(float)], out[1]; /* only their addresses are used */

static void attend(fake_gpu gpu, const fv_segments *segments, int rows, int uniform_rows)
{
    const fv_dtype dtype = gpu.backend->activations;
    const fv_attention_args args = {.qkv = {qkv, dtype, rows, 3 * WIDTH, STRIDE},
                                    .out = {out, dtype, rows, WIDTH, 256},
                                    .head_dim = HEAD_DIM,
                                    .scale = 0.25f,
                                    .uniform_rows = uniform_rows};
    fake_kernels.launches[0] = '\0';
    fv_cuda_attention(gpu.stream, segments, &args);
}

static void the_kernel_depends_on_the_card_and_the_model_but_not_the_batch(void **state)
{
    (void)state;
    static const struct {
        int capability;
        fv_dtype precision;
        int uniform_rows;
        const char *kernel;
    } cases[] = {
        {90, FV_BF16, 0, "sm90"}, {90, FV_F16, 65, "sm90"},   {90, FV_BF16, 64, "windows"},
        {80, FV_BF16, 0, "sm80"}, {120, FV_F16, 197, "sm80"}, {80, FV_F16, 50, "windows"},
        {90, FV_F32, 0, "f32"},   {80, FV_F32, 50, "f32"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        const fake_gpu gpu = open_fake_gpu(cases[i].capability, cases[i].precision);
        fv_segments *segments = fv_cuda_segments_create(gpu.backend, HEADS, 20000, 400, NULL);
        for (int rows = 200; rows <= 20000; rows *= 10) {
            attend(gpu, segments, rows, cases[i].uniform_rows);
            assert_string_equal(fake_kernels.launches, cases[i].kernel);
        }
        fv_cuda_segments_destroy(gpu.backend, segments);
        close_fake_gpu(gpu);
    }
}

static void short_spans_become_windows_over_the_same_memory(void **state)
{
    (void)state;
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    fv_segments *segments = fv_cuda_segments_create(gpu.backend, HEADS, 160, 3, NULL);
    attend(gpu, segments, 160, 50); /* a graph's rows are rounded up, so 10 belong to no span */

    const fv_window_args *w = &fake_kernels.windows;
    const fv_heads expected[] = {{qkv, STRIDE, HEAD_DIM},
                                 {qkv + 2 * WIDTH, STRIDE, HEAD_DIM},
                                 {qkv + 4 * WIDTH, STRIDE, HEAD_DIM},
                                 {out, 256, HEAD_DIM}};
    const fv_heads given[] = {w->q, w->k, w->v, w->out};
    assert_memory_equal(given, expected, sizeof given);
    assert_true(w->heads == HEADS && w->head_dim == HEAD_DIM && w->scale == 0.25f);
    assert_true(w->size == 50 && w->count == 3);
    assert_true(!w->slots && !w->bias && !w->live);
    fv_cuda_segments_destroy(gpu.backend, segments);
    close_fake_gpu(gpu);
}

static void tiles_are_as_large_as_each_kernel_takes(void **state)
{
    (void)state;
    /* Enough rows that Hopper has no idle multiprocessors to cut finer for. */
    enum { ROWS = FAKE_MULTIPROCESSORS * 192 };
    static const struct {
        int capability;
        fv_dtype precision;
        int queries;
    } cases[] = {{90, FV_BF16, 192}, {90, FV_F32, 128}, {80, FV_BF16, 128}};
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        const fake_gpu gpu = open_fake_gpu(cases[i].capability, cases[i].precision);
        fv_segments *segments = fv_cuda_segments_create(gpu.backend, HEADS, ROWS, 1, NULL);
        fv_cuda_segments_set(gpu.stream, segments, &(fv_span){0, ROWS}, 1);
        attend(gpu, segments, ROWS, 0);
        const fv_work_list list = fake_kernels.work_list;
        assert_int_equal(*list.count, ROWS / cases[i].queries);
        for (int t = 0; t < *list.count; t++) {
            const fv_query_tile expected = {{0, ROWS}, {t * cases[i].queries, cases[i].queries}};
            assert_memory_equal(&list.tiles[t], &expected, sizeof expected);
        }
        fv_cuda_segments_destroy(gpu.backend, segments);
        close_fake_gpu(gpu);
    }
}

/* Spans of one row more than a block need the most tiles for their rows, and on an idle Hopper every block
 * becomes a tile. */
static void the_list_holds_the_worst_batch_and_a_recorded_call_sees_the_next(void **state)
{
    (void)state;
    enum { SPANS = 10, SPAN_ROWS = FV_QUERY_BLOCK + 1 };
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    fv_segments *segments = fv_cuda_segments_create(gpu.backend, HEADS, SPANS * SPAN_ROWS, SPANS, NULL);
    attend(gpu, segments, SPANS * SPAN_ROWS, 0);
    const fv_work_list recorded = fake_kernels.work_list;

    fv_span spans[SPANS];
    for (int i = 0; i < SPANS; i++)
        spans[i] = (fv_span){i * SPAN_ROWS, SPAN_ROWS};
    fv_cuda_segments_set(gpu.stream, segments, spans, SPANS);
    assert_int_equal(*recorded.count, 2 * SPANS);

    fv_cuda_segments_set(gpu.stream, segments, (fv_span[]){{0, 10}, {10, 60}}, 2);
    const fv_query_tile longest_first[] = {{{10, 60}, {10, 60}}, {{0, 10}, {0, 10}}};
    assert_int_equal(*recorded.count, 2);
    assert_memory_equal(recorded.tiles, longest_first, sizeof longest_first);
    fv_cuda_segments_destroy(gpu.backend, segments);
    close_fake_gpu(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_depends_on_the_card_and_the_model_but_not_the_batch),
        cmocka_unit_test(short_spans_become_windows_over_the_same_memory),
        cmocka_unit_test(tiles_are_as_large_as_each_kernel_takes),
        cmocka_unit_test(the_list_holds_the_worst_batch_and_a_recorded_call_sees_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
