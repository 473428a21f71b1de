/* libfovea_kernels as another program calls it, on the CPU, against arithmetic spelt out here. */
#include <fovea/kernels.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

enum { HEADS = 2, DIM = 8, TOKENS = 12, WIDTH = HEADS * DIM };

static _Alignas(16) float qkv[TOKENS][3][HEADS][DIM], out[TOKENS][HEADS][DIM];
static fovea_error err;

static void fill(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = sinf((float)(i * i % 1009));
}

static int open_kernels(void **state)
{
    fill((float *)qkv, sizeof qkv / sizeof(float));
    return (int)fovea_kernels_open(FOVEA_KERNELS_CPU, "fp32", (fovea_kernels **)state, &err);
}

static int close_kernels(void **state)
{
    fovea_kernels_close(*state);
    return 0;
}

/* `bias` is [HEADS][size][size], or null. */
static void assert_attended(int first, int size, const float *bias)
{
    for (int i = 0; i < size * WIDTH; i++) {
        const int query = i / WIDTH, head = i / DIM % HEADS;
        double sum = 0, mixed = 0;
        for (int key = 0; key < size; key++) {
            double score = 0;
            for (int d = 0; d < DIM; d++)
                score += qkv[first + query][0][head][d] * qkv[first + key][1][head][d];
            const double weight =
                exp(score / sqrt(DIM) + (bias ? bias[(head * size + query) * size + key] : 0));
            sum += weight;
            mixed += weight * qkv[first + key][2][head][i % DIM];
        }
        assert_true(fabs(out[first + query][head][i % DIM] - mixed / sum) < 1e-5);
    }
}

static void assert_refused(fovea_status status, const char *words)
{
    assert_int_equal(status, FOVEA_BAD_REQUEST);
    assert_non_null(strstr(err.message, words));
}

static void windows_take_strides_and_a_bias(void **state)
{
    float bias[HEADS * 4 * 4];
    fill(bias, sizeof bias / sizeof *bias);
    const int64_t stride = sizeof *qkv / sizeof(float);
    fovea_window_attention_args args = {.q = {qkv[0][0], stride, DIM},
                                        .k = {qkv[0][1], stride, DIM},
                                        .v = {qkv[0][2], stride, DIM},
                                        .out = {out, WIDTH, DIM},
                                        .heads = HEADS,
                                        .head_dim = DIM,
                                        .windows = 3,
                                        .size = 4,
                                        .bias = bias};
    assert_int_equal(fovea_window_attention(*state, NULL, &args, &err), FOVEA_OK);
    for (int first = 0; first < TOKENS; first += 4)
        assert_attended(first, 4, bias);

    args.k.head_stride = 6;
    assert_refused(fovea_window_attention(*state, NULL, &args, &err), "k has strides of 48 and 6");
    args.size = 257;
    assert_refused(fovea_window_attention(*state, NULL, &args, &err), "size is 257: expected 1 to 256");
    args.head_dim = 136;
    assert_refused(fovea_window_attention(*state, NULL, &args, &err), "head_dim is 136");
}

static void sequences_may_grow_between_calls(void **state)
{
    int lengths[] = {4, 1, 7};
    fovea_attention_args args = {.qkv = qkv, .out = out, .heads = HEADS, .head_dim = DIM, .lengths = lengths};
    for (args.sequences = 1; args.sequences <= 3; args.sequences++) {
        memset(out, 0, sizeof out);
        assert_int_equal(fovea_attention(*state, NULL, &args, &err), FOVEA_OK);
        for (int i = 0, first = 0; i < args.sequences; first += lengths[i++])
            assert_attended(first, lengths[i], NULL);
    }
    args.sequences = 3;
    lengths[1] = -1;
    assert_refused(fovea_attention(*state, NULL, &args, &err), "a length is -1");
}

static void patches_are_padded_to_eight_values(void **state)
{
    enum { VALUES = 45 }; /* of the 48 in a row of `qkv` */
    float weights[WIDTH][VALUES], bias[WIDTH];
    fill((float *)weights, sizeof weights / sizeof(float));
    fill(bias, WIDTH);
    fovea_patch_embedding *embedding;
    assert_int_equal(fovea_patch_embedding_create(*state, weights, bias, WIDTH, VALUES, &embedding, &err),
                     FOVEA_OK);
    assert_int_equal(fovea_embed_patches(embedding, NULL, qkv, out, TOKENS, &err), FOVEA_OK);
    for (int i = 0; i < TOKENS * WIDTH; i++) {
        double sum = bias[i % WIDTH];
        for (int value = 0; value < VALUES; value++)
            sum += weights[i % WIDTH][value] * ((float *)qkv[i / WIDTH])[value];
        assert_true(fabs(((float *)out)[i] - sum) < 1e-4);
    }
    assert_refused(fovea_embed_patches(embedding, NULL, (float *)qkv + 1, out, 1, &err), "aligned to 16");
    fovea_patch_embedding_destroy(embedding);
    assert_refused(fovea_patch_embedding_create(*state, weights, NULL, 12, VALUES, &embedding, &err),
                   "features is 12");
}

static void fake_quantization_restarts_with_each_row(void **state)
{
    const float amax = 2688, expected[2][3] = {{6, 2, -0.5f}, {12, 8, 0}};
    float values[2][3] = {{6, 2.5f, -0.7f}, {12, 10, 0.5f}};
    assert_int_equal(fovea_fake_quantize_nvfp4(*state, NULL, "fp32", values, values, 2, 3, &amax, &err),
                     FOVEA_OK);
    for (int i = 0; i < 6; i++)
        assert_true(values[i / 3][i % 3] == expected[i / 3][i % 3]);
    assert_refused(fovea_fake_quantize_nvfp4(*state, NULL, "int4", values, values, 2, 3, &amax, &err),
                   "type is \"int4\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_take_strides_and_a_bias),
        cmocka_unit_test(sequences_may_grow_between_calls),
        cmocka_unit_test(patches_are_padded_to_eight_values),
        cmocka_unit_test(fake_quantization_restarts_with_each_row),
    };
    return cmocka_run_group_tests(tests, open_kernels, close_kernels);
}
