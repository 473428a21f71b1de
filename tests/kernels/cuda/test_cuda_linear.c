/* The CUDA back end's linear layers: their place in device memory, their scratch, and the kernels that run
 * them. The fake kernels check every range of memory that they are given. */
#include <string.h>

#include "kernels/cuda/linear/packer.h"
#include "kernels/cuda/linear/run.h"
#include "tests/kernels/cuda/fake/gpu.h"

enum { MAX_INPUTS = 192, MAX_OUTPUTS = 192 };

static const struct card {
    int capability;
    fv_dtype precision;
} cards[] = {{90, FV_BF16},  {90, FV_F16},  {89, FV_BF16}, {80, FV_F16},
             {100, FV_BF16}, {100, FV_F16}, {90, FV_F32}};

static const struct weight_form {
    fv_weight_format format;
    bool fake_inputs;
} forms[] = {{FV_WEIGHTS_FLOAT, false},
             {FV_WEIGHTS_FP8, false},
             {FV_WEIGHTS_NVFP4, false},
             {FV_WEIGHTS_NVFP4, true},
             {FV_WEIGHTS_INT8, false}};

static float weights[MAX_INPUTS * MAX_OUTPUTS], scales[MAX_INPUTS * MAX_OUTPUTS], vector[MAX_OUTPUTS];
static float gain[MAX_INPUTS], norm_bias[MAX_INPUTS];

static int make_checkpoint(void **state)
{
    (void)state;
    memset(weights, CHECKPOINT_WEIGHTS, sizeof weights);
    memset(scales, CHECKPOINT_SCALES, sizeof scales);
    memset(vector, CHECKPOINT_VECTOR, sizeof vector);
    for (int i = 0; i < MAX_INPUTS; i++) {
        gain[i] = 1 - (float)i / MAX_INPUTS;
        norm_bias[i] = (float)i + 2;
    }
    return 0;
}

/* Three tensors of different sizes and types, with every optional array. */
static fv_linear_spec spec_of(int inputs, int outputs, struct weight_form form, fv_norm_kind norm,
                              fv_activation activation)
{
    return (fv_linear_spec){
        .inputs = inputs,
        .outputs = outputs,
        .slices = {{weights, FV_BF16, 1, scales, 1},
                   {weights, FV_F32, outputs - 4, scales, 1},
                   {weights, FV_F16, 3, scales, 1}},
        .bias = vector,
        .scale = vector,
        .order = (const int *)vector,
        .norm = {norm, 1e-6f, gain, norm == FV_NORM_LAYER ? norm_bias : NULL},
        .activation = activation,
        .format = form.format,
        .fake_inputs = form.fake_inputs,
    };
}

static bool takes(fake_gpu gpu, struct weight_form form)
{
    return form.format == FV_WEIGHTS_FLOAT || gpu.backend->weight_formats >> form.format & 1;
}

static fv_linear *make_layer(fake_gpu gpu, const fv_linear_spec *spec, int max_rows)
{
    fake_kernels = (fake_kernel_log){0};
    fv_linear *layer = fv_cuda_linear_pack(gpu.backend, spec, NULL);
    assert_non_null(layer);
    assert_string_equal(fake_kernels.launches, "pack");
    assert_int_equal(fv_cuda_linear_reserve(gpu.backend, layer, max_rows, NULL), FOVEA_OK);
    return layer;
}

static fv_matrix make_matrix(fake_gpu gpu, int rows, int cols)
{
    const fv_dtype dtype = gpu.backend->activations;
    const size_t stride = FV_ROUND_UP((size_t)cols + 1, 64), bytes = rows * stride * fv_dtype_size(dtype);
    return (fv_matrix){fv_cuda_alloc(gpu.backend, FV_MEMORY_DEVICE, bytes, NULL), dtype, rows, cols, stride};
}

/* Runs a layer between two new matrices, and returns the kernels that it launched. */
static const char *run(fake_gpu gpu, const fv_linear *layer, const fv_linear_spec *spec, int rows,
                       fv_linear_args args)
{
    args.in = make_matrix(gpu, rows, FV_ROUND_UP(spec->inputs, FV_COLUMN_MULTIPLE));
    args.out = make_matrix(gpu, rows, fv_linear_width(spec));
    fill_rows(fv_operand_of(&args.in), ACTIVATIONS);
    if (args.accumulate)
        fill_rows(fv_operand_of(&args.out), ACTIVATIONS);

    const size_t allocated = fake_driver.bytes;
    fake_kernels = (fake_kernel_log){0};
    fv_cuda_linear(gpu.stream, layer, &args);
    assert_int_equal(fake_driver.bytes, allocated);
    assert_rows_hold(fv_operand_of(&args.in), ACTIVATIONS);
    assert_rows_hold(fv_operand_of(&args.out), ACTIVATIONS);

    fv_cuda_free(gpu.backend, FV_MEMORY_DEVICE, args.in.data);
    fv_cuda_free(gpu.backend, FV_MEMORY_DEVICE, args.out.data);
    return fake_kernels.launches;
}

/* ---- Every kind of layer ---- */

/* Whichever kernels ran, the norm, the bias, the activation and the residual were each applied once. */
static void assert_all_applied_once(fake_gpu gpu, const fv_linear_spec *spec, bool accumulate)
{
    const fake_kernel_log *log = &fake_kernels;
    assert_int_equal(log->norm.kind, spec->norm.kind);
    assert_int_equal(log->gemm.norm, FV_NORM_NONE);
    if (spec->norm.kind != FV_NORM_NONE) {
        assert_true(log->norm.epsilon == spec->norm.epsilon);
        assert_memory_equal(log->norm.gain, gain, spec->inputs * sizeof(float));
    }
    for (int i = 0; log->norm.kind != FV_NORM_NONE && log->norm.bias && i < spec->inputs; i++)
        assert_true(log->norm.bias[i] == (spec->norm.bias ? norm_bias[i] : 0));

    if (strstr(log->launches, "gemm")) {
        assert_int_equal(log->gemm.activation, spec->activation);
        assert_int_equal(log->gemm.call.accumulate, accumulate);
        return;
    }
    const bool pass_adds = log->epilogue.bias;
    assert_int_equal(log->matmul.bias + pass_adds, 1);
    assert_int_equal(log->matmul.accumulate + (pass_adds && log->epilogue.call.accumulate), accumulate);
    assert_int_equal(log->epilogue.activation, log->matmul.gelu ? FV_IDENTITY : spec->activation);
    if (log->matmul.gelu)
        assert_true(spec->activation == FV_GELU_TANH ||
                    (spec->activation == FV_GELU_ERF && gpu.backend->activations == FV_BF16));
}

/* The layer has a back end to itself, so that no other layer's scratch can hide a shortfall in its own. */
static bool check_layer(struct card card, struct weight_form form, const fv_linear_spec *spec)
{
    enum { MAX_ROWS = 37 };
    const fake_gpu gpu = open_fake_gpu(card.capability, card.precision);
    if (!takes(gpu, form)) {
        close_fake_gpu(gpu);
        return false;
    }
    fv_linear *layer = make_layer(gpu, spec, MAX_ROWS);
    const bool norm_bias_is_packed = fake_kernels.pack.spec.norm.kind != FV_NORM_NONE;
    for (int rows = 1; rows <= MAX_ROWS; rows += MAX_ROWS - 1) {
        for (int accumulate = 0; accumulate <= (spec->activation == FV_IDENTITY); accumulate++) {
            run(gpu, layer, spec, rows, (fv_linear_args){.accumulate = accumulate});
            assert_all_applied_once(gpu, spec, accumulate);
            if (spec->norm.kind != FV_NORM_NONE)
                assert_int_equal(norm_bias_is_packed + !!fake_kernels.norm.bias, 1);
        }
    }
    fv_cuda_linear_destroy(gpu.backend, layer);
    close_fake_gpu(gpu);
    return true;
}

static void every_kind_of_layer_stays_in_the_memory_reserved_for_it(void **state)
{
    (void)state;
    /* Sizes that need no padding; that are multiples of 8 but not of 16; and that are neither. */
    static const struct {
        int inputs, outputs;
    } shapes[] = {{128, 64}, {72, 88}, {51, 70}};
    int checked = 0;
    for (const struct card *card = cards; card < cards + FV_COUNT(cards); card++)
        for (const struct weight_form *form = forms; form < forms + FV_COUNT(forms); form++)
            for (fv_norm_kind norm = FV_NORM_NONE; norm <= FV_NORM_RMS; norm++)
                for (fv_activation activation = FV_IDENTITY; activation <= FV_SWIGLU; activation++)
                    for (size_t i = 0; i < FV_COUNT(shapes); i++) {
                        if (norm != FV_NORM_NONE && shapes[i].inputs % FV_COLUMN_MULTIPLE)
                            continue;
                        const fv_linear_spec spec =
                            spec_of(shapes[i].inputs, shapes[i].outputs, *form, norm, activation);
                        checked += check_layer(*card, *form, &spec);
                    }
    /* Four of the cards have neither FP8 nor INT8, and a layer with a norm has only two of the shapes. */
    assert_int_equal(checked, (7 * 5 - 4 * 2) * 5 * (3 + 2 + 2));
}

static void each_layer_takes_the_fewest_passes(void **state)
{
    (void)state;
    static const struct {
        struct card card;
        struct weight_form form;
        fv_norm_kind norm;
        const char *launches;
        size_t scratch; /* for 10 rows of 64 inputs and 32 outputs */
    } cases[] = {
        {{90, FV_BF16}, {FV_WEIGHTS_FLOAT, false}, FV_NORM_NONE, "gemm_sm90", 0},
        {{90, FV_BF16}, {FV_WEIGHTS_FLOAT, false}, FV_NORM_RMS, "norm gemm_sm90", 10 * (128 + 8)},
        {{90, FV_BF16}, {FV_WEIGHTS_FP8, false}, FV_NORM_RMS, "to_fp8 gemm_sm90", 10 * (128 + 4)},
        {{90, FV_F16}, {FV_WEIGHTS_NVFP4, false}, FV_NORM_NONE, "expand gemm_sm90", 32 * 128},
        {{90, FV_F16}, {FV_WEIGHTS_NVFP4, true}, FV_NORM_RMS, "expand to_nvfp4 gemm_sm90", (32 + 10) * 128},
        {{90, FV_BF16}, {FV_WEIGHTS_INT8, false}, FV_NORM_RMS, "to_int8 gemm_sm90", 10 * (128 + 4)},
        {{80, FV_F16}, {FV_WEIGHTS_FLOAT, false}, FV_NORM_NONE, "gemm_sm80", 0},
        {{87, FV_BF16}, {FV_WEIGHTS_INT8, false}, FV_NORM_LAYER, "to_int8 gemm_sm80", 10 * (128 + 4)},
        {{100, FV_BF16}, {FV_WEIGHTS_INT8, false}, FV_NORM_NONE, "to_int8 gemm_sm80", 10 * (128 + 4)},
        {{100, FV_F16}, {FV_WEIGHTS_FLOAT, false}, FV_NORM_NONE, "matmul epilogue", 0},
        {{100, FV_F16}, {FV_WEIGHTS_FLOAT, false}, FV_NORM_LAYER, "norm matmul epilogue", 10 * 128},
        {{89, FV_BF16}, {FV_WEIGHTS_FP8, false}, FV_NORM_NONE, "to_fp8 matmul epilogue", 10 * (128 + 4 + 64)},
        {{90, FV_F32}, {FV_WEIGHTS_FLOAT, false}, FV_NORM_NONE, "matmul epilogue", 10 * 128},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        const fake_gpu gpu = open_fake_gpu(cases[i].card.capability, cases[i].card.precision);
        const fv_linear_spec spec = spec_of(64, 32, cases[i].form, cases[i].norm, FV_IDENTITY);
        fv_linear *layer = make_layer(gpu, &spec, 10);
        assert_string_equal(run(gpu, layer, &spec, 10, (fv_linear_args){0}), cases[i].launches);

        size_t weight_bytes, scratch_bytes;
        fv_cuda_memory_used(gpu.backend, &weight_bytes, &scratch_bytes);
        assert_int_equal(scratch_bytes, cases[i].scratch);
        fv_cuda_linear_destroy(gpu.backend, layer);
        assert_int_equal(fake_driver.bytes, scratch_bytes); /* so the upload buffer is gone too */
        close_fake_gpu(gpu);
    }
}

static void a_layer_takes_the_bytes_of_its_format(void **state)
{
    (void)state;
    enum { BY_FEATURE = 192 * sizeof(float), BY_INPUT = 128 * sizeof(float), COUNT = 192 * 128 };
    static const size_t expected[] = {
        [FV_WEIGHTS_FLOAT] = 2 * COUNT + 2 * BY_FEATURE + 2 * BY_INPUT, /* with the bias and w . gain */
        [FV_WEIGHTS_FP8] = COUNT + 2 * BY_FEATURE + 2 * BY_INPUT,       /* with the bias and the scales */
        [FV_WEIGHTS_NVFP4] = COUNT / 2 + COUNT / 16 + 3 * BY_FEATURE + 2 * BY_INPUT, /* with all three */
        [FV_WEIGHTS_INT8] = COUNT + 2 * BY_FEATURE + 2 * BY_INPUT,
    };
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    for (fv_weight_format format = 0; format < FV_COUNT(expected); format++) {
        const fv_linear_spec spec =
            spec_of(128, 192, (struct weight_form){format, false}, FV_NORM_LAYER, FV_IDENTITY);
        fv_linear *layer = make_layer(gpu, &spec, 1);
        size_t weight_bytes, scratch_bytes;
        fv_cuda_memory_used(gpu.backend, &weight_bytes, &scratch_bytes);
        assert_int_equal(weight_bytes, expected[format]);
        fv_cuda_linear_destroy(gpu.backend, layer);
    }
    close_fake_gpu(gpu);
}

/* ---- Fused norms ---- */

static void check_pair(struct card card, struct weight_form writing, struct weight_form reading, int width)
{
    enum { MAX_ROWS = 21 };
    const fake_gpu gpu = open_fake_gpu(card.capability, card.precision);
    if (!takes(gpu, writing) || !takes(gpu, reading)) {
        close_fake_gpu(gpu);
        return;
    }
    const fv_linear_spec first = spec_of(192, width, writing, FV_NORM_NONE, FV_IDENTITY);
    const fv_linear_spec second = spec_of(width, 40, reading, FV_NORM_LAYER, FV_SWIGLU);
    fv_linear *writer = make_layer(gpu, &first, MAX_ROWS), *next = make_layer(gpu, &second, MAX_ROWS);
    /* With "sm80", cuBLASLt runs the FP8 layers, and so cannot begin the norm of the float layer after one.
     */
    const char *set = gpu.backend->kernels;
    const bool both_ours = !strcmp(set, "sm90") || (!strcmp(set, "sm80") && writing.format != FV_WEIGHTS_FP8);
    const bool fused =
        both_ours && width % 64 == 0 && !fv_traits_of(reading.format)->rounds_inputs && !reading.fake_inputs;

    for (int rows = MAX_ROWS; rows > 0; rows -= 10) {
        run(gpu, writer, &first, rows, (fv_linear_args){.accumulate = true, .next_layer = next});
        const fv_partial_norm begun = fake_kernels.gemm.norm_out;
        assert_int_equal(begun.data != NULL, fused);
        run(gpu, next, &second, rows, (fv_linear_args){.norm_prepared = true});
        assert_int_equal(fake_kernels.gemm.norm, fused ? FV_NORM_LAYER : FV_NORM_NONE);
        assert_int_equal(fake_kernels.norm.kind, fused ? FV_NORM_NONE : FV_NORM_LAYER);
        if (fused) {
            assert_memory_equal(begun.gain, gain, width * sizeof(float));
            assert_ptr_equal(fake_kernels.gemm.norm_in.moments, begun.moments);
            assert_true(fake_kernels.gemm.epsilon == second.norm.epsilon);
        }
    }
    fv_cuda_linear_destroy(gpu.backend, writer);
    fv_cuda_linear_destroy(gpu.backend, next);
    close_fake_gpu(gpu);
}

static void two_layers_agree_on_whether_and_where_a_norm_is_fused(void **state)
{
    (void)state;
    for (const struct card *card = cards; card < cards + FV_COUNT(cards); card++)
        for (const struct weight_form *writing = forms; writing < forms + FV_COUNT(forms); writing++)
            for (const struct weight_form *reading = forms; reading < forms + FV_COUNT(forms); reading++)
                for (int width = 96; width <= 128; width += 32)
                    check_pair(*card, *writing, *reading, width);
}

static void a_large_gain_passes_a_power_of_two_to_the_weights(void **state)
{
    (void)state;
    static const struct {
        int capability;
        float largest, factor;
    } cases[] = {{90, 1, 1},      {90, 1.5f, 2}, {90, -8, 8}, {90, 9, 16},
                 {90, 1e6f, 256}, {80, 9, 16},   {100, 9, 1}};
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        const fake_gpu gpu = open_fake_gpu(cases[i].capability, FV_F16);
        const float large[64] = {0.5f, [63] = cases[i].largest};
        fv_linear_spec spec = spec_of(64, 32, forms[0], FV_NORM_RMS, FV_IDENTITY);
        spec.norm.gain = large;
        fv_linear *layer = make_layer(gpu, &spec, 1);
        assert_true(fake_kernels.pack.gain_factor == cases[i].factor);
        run(gpu, layer, &spec, 1, (fv_linear_args){0});
        for (size_t col = 0; col < FV_COUNT(large); col++)
            assert_true(fake_kernels.norm.gain[col] * cases[i].factor == large[col]);
        fv_cuda_linear_destroy(gpu.backend, layer);
        close_fake_gpu(gpu);
    }
}

/* ---- Several layers, and failures ---- */

/* Recorded graphs point into the scratch. */
static void scratch_stays_put_when_a_smaller_layer_is_reserved(void **state)
{
    (void)state;
    const fake_gpu gpu = open_fake_gpu(90, FV_BF16);
    const fv_linear_spec wide = spec_of(192, 96, forms[3], FV_NORM_RMS, FV_IDENTITY);
    const fv_linear_spec narrow = spec_of(64, 32, forms[3], FV_NORM_RMS, FV_IDENTITY);
    fv_linear *large = make_layer(gpu, &wide, 800);
    run(gpu, large, &wide, 800, (fv_linear_args){0});
    const fv_gemm_args before = fake_kernels.gemm;
    const fv_sm90_tiling tiling = fv_choose_sm90_tiling(&gpu.stream->cuda->shape, 800, 96, 3, false);
    assert_memory_equal(&fake_kernels.sm90_tiling, &tiling, sizeof tiling);

    fv_linear *small = make_layer(gpu, &narrow, 5);
    run(gpu, small, &narrow, 5, (fv_linear_args){0});
    run(gpu, large, &wide, 800, (fv_linear_args){0});
    assert_ptr_equal(fake_kernels.gemm.inputs.data, before.inputs.data);
    assert_ptr_equal(fake_kernels.gemm.weights.data, before.weights.data);
    fv_cuda_linear_destroy(gpu.backend, large);
    fv_cuda_linear_destroy(gpu.backend, small);
    close_fake_gpu(gpu);
}

static void what_the_card_cannot_run_is_refused(void **state)
{
    (void)state;
    fake_gpu gpu = open_fake_gpu(80, FV_BF16);
    fovea_error err;
    const fv_linear_spec fp8 = spec_of(64, 32, forms[1], FV_NORM_NONE, FV_IDENTITY);
    assert_null(fv_cuda_linear_pack(gpu.backend, &fp8, &err));
    assert_string_equal(err.message,
                        "FP8 needs compute capability 8.9 and bf16 activations, not Fake GPU in bf16");

    close_fake_gpu(gpu);

    gpu = open_fake_gpu(80, FV_F16);
    const fv_linear_spec int8 = spec_of(64, 32, forms[4], FV_NORM_NONE, FV_IDENTITY);
    assert_null(fv_cuda_linear_pack(gpu.backend, &int8, &err));
    assert_string_equal(err.message, "INT8 needs bf16 activations, not Fake GPU in f16");
    const fv_linear_spec too_wide = spec_of(32776, 32, forms[0], FV_NORM_RMS, FV_IDENTITY);
    assert_null(fv_cuda_linear_pack(gpu.backend, &too_wide, &err));
    assert_string_equal(err.message, "a layer has 32776 inputs; a GPU normalises or quantizes at most 32768");
    close_fake_gpu(gpu);
}

static void running_out_of_memory_leaks_nothing_and_leaves_the_device_usable(void **state)
{
    (void)state;
    /* It allocates the arena and the upload buffer, and then scratch for inputs, products and weights. */
    const fv_linear_spec spec = spec_of(64, 32, forms[3], FV_NORM_RMS, FV_SWIGLU);
    for (int failing = 1; failing <= 5; failing++) {
        const fake_gpu gpu = open_fake_gpu(100, FV_BF16);
        fake_driver.failing_alloc = failing;
        fovea_error err = {0};
        fv_linear *layer = fv_cuda_linear_pack(gpu.backend, &spec, &err);
        assert_int_equal(layer != NULL, failing > 2);
        if (layer)
            assert_int_equal(fv_cuda_linear_reserve(gpu.backend, layer, 10, &err), FOVEA_INTERNAL);
        assert_non_null(strstr(err.message, "of GPU memory: out of memory"));
        fv_cuda_linear_destroy(gpu.backend, layer);

        layer = make_layer(gpu, &spec, 10);
        run(gpu, layer, &spec, 10, (fv_linear_args){0});
        fv_cuda_linear_destroy(gpu.backend, layer);
        close_fake_gpu(gpu);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_layer_stays_in_the_memory_reserved_for_it),
        cmocka_unit_test(each_layer_takes_the_fewest_passes),
        cmocka_unit_test(a_layer_takes_the_bytes_of_its_format),
        cmocka_unit_test(two_layers_agree_on_whether_and_where_a_norm_is_fused),
        cmocka_unit_test(a_large_gain_passes_a_power_of_two_to_the_weights),
        cmocka_unit_test(scratch_stays_put_when_a_smaller_layer_is_reserved),
        cmocka_unit_test(what_the_card_cannot_run_is_refused),
        cmocka_unit_test(running_out_of_memory_leaks_nothing_and_leaves_the_device_usable),
    };
    return cmocka_run_group_tests(tests, make_checkpoint, NULL);
}
