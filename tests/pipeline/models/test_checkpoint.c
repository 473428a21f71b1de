/* Opening checkpoints: each test edits a copy of a golden one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/models/model.h"

#define CONFIG "config.json"
#define PROCESSOR "preprocessor_config.json"
#define VIDEO "video_preprocessor_config.json"
#define WEIGHTS "model.safetensors"
#define INDEX "model.safetensors.index.json"

static char scratch[] = "/tmp/fovea-checkpoint-XXXXXX";
static char content[1 << 20];

static const char *in_scratch(const char *file)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch, file);
    return path;
}

static size_t read_content(const char *path)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    const size_t bytes = fread(content, 1, sizeof content, file);
    assert_in_range(bytes, 1, sizeof content - 1);
    fclose(file);
    return bytes;
}

static void write_file(const char *name, const char *mode, const char *data, size_t bytes)
{
    FILE *file = fopen(in_scratch(name), mode);
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    fclose(file);
}

static void write_text(const char *name, const char *text)
{
    write_file(name, "wb", text, strlen(text));
}

static void empty_scratch(void)
{
    DIR *dir = opendir(scratch);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (entry->d_name[0] != '.')
            unlink(in_scratch(entry->d_name));
    if (dir)
        closedir(dir);
}

static void copy_model(const char *model)
{
    char path[PATH_MAX];
    empty_scratch();
    snprintf(path, sizeof path, FOVEA_TESTS_DIR "/golden/models/%s", model);
    DIR *dir = opendir(path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        snprintf(path, sizeof path, FOVEA_TESTS_DIR "/golden/models/%s/%s", model, entry->d_name);
        if (entry->d_name[0] != '.')
            write_file(entry->d_name, "wb", content, read_content(path));
    }
    if (dir)
        closedir(dir);
}

static void write_quantized(const char *model, fv_weight_format format)
{
    char path[PATH_MAX];
    fv_model *m;
    empty_scratch();
    snprintf(path, sizeof path, FOVEA_TESTS_DIR "/golden/models/%s", model);
    assert_int_equal(fv_model_open(path, &m, NULL), FOVEA_OK);
    assert_int_equal(fv_model_quantize(m, &(fv_quantization){.format = format}, NULL), FOVEA_OK);
    assert_int_equal(fv_model_write(m, scratch, 1, NULL), FOVEA_OK);
    fv_model_close(m);
}

/* Replaces the first `old`. In a safetensors header, `new` must be as long. */
static void edit(const char *file, const char *old, const char *new)
{
    const size_t bytes = read_content(in_scratch(file));
    const char *found = memmem(content, bytes, old, strlen(old));
    assert_non_null(found);
    const size_t before = (size_t)(found - content), after = before + strlen(old);
    write_file(file, "wb", content, before);
    write_file(file, "ab", new, strlen(new));
    write_file(file, "ab", content + after, bytes - after);
}

static void expect_refusal(fovea_status status, const char *words)
{
    fv_model *model = NULL;
    fovea_error err = {0};
    const fovea_status found = fv_model_open(scratch, &model, &err);
    fv_model_close(model);
    if (found != status || !strstr(err.message, words) || !strstr(err.message, scratch))
        fail_msg("wanted %s with '%s'; got %s with '%s'", fovea_status_name(status), words,
                 fovea_status_name(found), err.message);
}

static fv_model_info describe(void)
{
    fv_model *model;
    fovea_error err;
    if (fv_model_open(scratch, &model, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    const fv_model_info info = *fv_model_describe(model);
    fv_model_close(model);
    return info;
}

static void describes_a_sharded_tower_beside_an_fp8_language_model(void **state)
{
    (void)state;
    copy_model("qwen3_vl");
    const fv_model_info info = describe();
    assert_string_equal(info.family, "qwen3_vl");
    assert_int_equal(info.dim, 24);
    assert_int_equal(info.deepstack, 2);
    assert_int_equal(info.token_cols, 72);
    assert_int_equal(info.min_pixels, 4096);
    assert_int_equal(info.max_pixels, 16777216);
    assert_false(info.fixed_size || info.pooled_by_default);
}

static void processor_settings_take_priority_as_in_transformers(void **state)
{
    (void)state;
    copy_model("qwen3_vl");
    edit(PROCESSOR, "{", "{\"max_pixels\": 50176, \"min_pixels\": null,");
    write_text("processor_config.json", "{}");
    assert_int_equal(describe().max_pixels, 50176);
    assert_int_equal(describe().min_pixels, 4096);
    write_text("processor_config.json", "{\"image_processor\": {\"patch_size\": 16}}");
    assert_int_equal(describe().max_pixels, 28 * 28 * 1280);
}

static const struct flaw {
    const char *model, *file, *old, *new;
    fovea_status status;
    const char *words;
} FLAWS[] = {
    {"vit", CONFIG, "{", "{{", FOVEA_BAD_REQUEST, "config.json: not JSON at line 1"},
    {"vit", CONFIG, "\"vit\"", "\"llama\"", FOVEA_UNSUPPORTED,
     "model_type is \"llama\"; expected one of qwen3_vl,"},
    {"vit", CONFIG, "model_type", "x", FOVEA_UNSUPPORTED, "model_type is missing"},
    {"vit", CONFIG, "24", "\"24\"", FOVEA_BAD_REQUEST,
     "hidden_size is \"24\"; expected an integer from 1 to"},
    {"vit", CONFIG, "heads\": 3", "heads\": 0", FOVEA_BAD_REQUEST, "num_attention_heads is 0"},
    {"vit", CONFIG, "heads\": 3", "heads\": 2", FOVEA_UNSUPPORTED, "num_attention_heads is 2"},
    {"vit", CONFIG, "heads\": 3", "heads\": 99", FOVEA_UNSUPPORTED, "num_attention_heads is 99"},
    {"vit", CONFIG, "layers\": 2", "layers\": 3", FOVEA_BAD_REQUEST,
     "layer.2.layernorm_before.weight is missing"},
    {"vit", CONFIG, "40", "48", FOVEA_BAD_REQUEST, "has shape [40, 24]; expected [48, 24]"},
    {"vit", CONFIG, "false", "0", FOVEA_BAD_REQUEST, "qkv_bias is 0; expected true or false"},
    {"vit", CONFIG, "{", "{\"hidden_act\": \"relu\",", FOVEA_UNSUPPORTED, "hidden_act is \"relu\""},
    {"vit", CONFIG, "{", "{\"num_channels\": 1,", FOVEA_UNSUPPORTED, "num_channels is 1; expected 3"},
    {"vit", CONFIG, "{", "{\"layer_norm_eps\": -1,", FOVEA_BAD_REQUEST, "expected a positive number"},
    {"vit", CONFIG, "48", "[48, 32]", FOVEA_UNSUPPORTED, "image_size is [48, 32]; expected a square"},
    {"vit", PROCESSOR, "48", "64", FOVEA_UNSUPPORTED, "image_size is 48; expected the 64 x 64"},
    {"vit", PROCESSOR, "{", "{\"resample\": 0,", FOVEA_UNSUPPORTED,
     "preprocessor_config.json: resample is 0"},
    {"vit", PROCESSOR, "{", "{\"do_resize\": false,", FOVEA_UNSUPPORTED, "do_resize is false"},
    {"vit", PROCESSOR, "{", "{\"do_pad\": true,", FOVEA_UNSUPPORTED, "do_pad is true"},
    {"vit", PROCESSOR, "{", "{\"image_std\": 0,", FOVEA_BAD_REQUEST, "image_std is 0"},
    {"vit", PROCESSOR, "{", "{\"image_mean\": [1, 2],", FOVEA_BAD_REQUEST, "image_mean is [1, 2]"},
    {"vit", WEIGHTS, "{", "?", FOVEA_BAD_REQUEST, "the header is not a JSON object"},
    {"vit", WEIGHTS, "\"F32\"", "\"I32\"", FOVEA_UNSUPPORTED, "projection.weight is I32; expected F32"},
    {"vit", WEIGHTS, "\"F32\"", "\"F16\"", FOVEA_BAD_REQUEST, "expected 36864 bytes"},
    {"vit", WEIGHTS, "[0,73728]", "[-1,7372]", FOVEA_BAD_REQUEST, "lies from -1 to 7372"},
    {"vit", WEIGHTS, "data_offsets", "data_offsetz", FOVEA_BAD_REQUEST, "is malformed"},
    {"dinov2", CONFIG, "ratio\": 1", "ratio\": 1e30", FOVEA_BAD_REQUEST, "mlp_ratio is 1e30"},
    {"dinov2", PROCESSOR, "Bit", "DPT", FOVEA_UNSUPPORTED, "image_processor_type is \"DPTImageProcessor\""},
    {"dinov2", PROCESSOR, "Bit", "Qwen2VL", FOVEA_UNSUPPORTED, "expected BitImageProcessor"},
    {"dinov2", PROCESSOR, "64", "64, \"longest_edge\": 99", FOVEA_UNSUPPORTED, "or shortest_edge alone"},
    {"dinov2", PROCESSOR, "64", "50", FOVEA_UNSUPPORTED, "crop_size is"},
    {"dinov2", PROCESSOR, "56", "13", FOVEA_BAD_REQUEST, "at least one patch of 14"},
    {"dinov2", PROCESSOR, "{", "{\"do_center_crop\": false,", FOVEA_UNSUPPORTED, "do_center_crop is false"},
    {"qwen3_vl", CONFIG, "vision_config", "x", FOVEA_BAD_REQUEST, "vision_config is missing"},
    {"qwen3_vl", CONFIG, "depth\": 3", "depth\": 1", FOVEA_BAD_REQUEST, "deepstack_visual_indexes is [0, 1]"},
    {"qwen3_vl", CONFIG, "49", "50", FOVEA_UNSUPPORTED, "vision_config.num_position_embeddings is 50"},
    {"qwen3_vl", CONFIG, "24", "20", FOVEA_UNSUPPORTED, "out_hidden_size is 20; expected a multiple of 8"},
    {"qwen3_vl", PROCESSOR, "size\": 16", "size\": 14", FOVEA_BAD_REQUEST, "patch_size is 14; expected 16"},
    {"qwen3_vl", PROCESSOR, "longest_edge", "x", FOVEA_BAD_REQUEST, "within a greatest"},
    {"qwen3_vl", INDEX, "weight_map", "x", FOVEA_BAD_REQUEST, "weight_map is missing"},
    {"qwen3_vl", INDEX, "pos_embed", "x", FOVEA_BAD_REQUEST, "model.visual.pos_embed.weight is missing"},
    {"qwen3_vl", INDEX, "model-00002", "../model-00002", FOVEA_BAD_REQUEST, "expected a file of this folder"},
    {"qwen3_vl", INDEX, "model-00002", "model-00009", FOVEA_BAD_REQUEST,
     "00009-of-00003.safetensors: No such"},
    {"qwen3_5", CONFIG, "axial", "yarn", FOVEA_UNSUPPORTED, "vision_config.rope_parameters.rope_type is"},
    {"qwen3_5", VIDEO, "{", "{\"image_std\": 0.25,", FOVEA_UNSUPPORTED,
     "image_std is 0.25; expected the same as for"},
    {"qwen3_5", VIDEO, "{", "{\"cap_pixels_per_frame\": true, \"max_video_tokens\": 0,", FOVEA_BAD_REQUEST,
     "max_video_tokens is 0"},
    {"qwen3_5", VIDEO, "{", "{\"num_frames\": 8,", FOVEA_UNSUPPORTED, "num_frames is 8"},
    {"qwen3_5", VIDEO, "{", "[", FOVEA_BAD_REQUEST, "video_preprocessor_config.json: not JSON"},
    {"qwen2_5_vl", CONFIG, "56", "13", FOVEA_UNSUPPORTED, "window_size is 13"},
    {"qwen2_5_vl", CONFIG, "56", "126", FOVEA_UNSUPPORTED, "window_size is 126"},
    {"qwen2_5_vl", CONFIG, "1\n    ]", "3]", FOVEA_BAD_REQUEST, "fullatt_block_indexes is [3]"},
    {"dinov3", CONFIG, "silu", "gelu", FOVEA_UNSUPPORTED, "expected silu, in a gated MLP"},
    {"dinov3", CONFIG, "{", "{\"key_bias\": true,", FOVEA_BAD_REQUEST, "k_proj.bias is missing"},
    {"clip", CONFIG, "dim\": 24", "dim\": 20", FOVEA_UNSUPPORTED, "projection_dim is 20"},
    {"clip", CONFIG, "{", "{\"vision_config_dict\": {},", FOVEA_BAD_REQUEST, "at least one patch of 32"},
    {"clip", WEIGHTS, "visual_projection", "visual_projectiom", FOVEA_BAD_REQUEST,
     "visual_projection.weight is missing"},
    {"clip", PROCESSOR, "{", "{\"use_square_size\": true,", FOVEA_UNSUPPORTED, "use_square_size is true"},
    {"siglip", CONFIG, "{", "{\"vision_use_head\": false,", FOVEA_UNSUPPORTED, "vision_use_head is false"},
    {"siglip", PROCESSOR, "30", "37", FOVEA_UNSUPPORTED, "image_size is 30; expected the 30 x 37"},
    {"naflex", CONFIG, "patches\": 16", "patches\": 15", FOVEA_UNSUPPORTED,
     "num_patches is 15; expected a square"},
    {"naflex", PROCESSOR, "Siglip2", "Siglip", FOVEA_UNSUPPORTED, "expected Siglip2ImageProcessor"},
    {"swin", CONFIG, "\"swin\"", "\"swinv2\"", FOVEA_UNSUPPORTED, "siglip2_vision_model, swin"},
    {"swin", CONFIG, "{", "{\"use_absolute_embeddings\": true,", FOVEA_UNSUPPORTED,
     "use_absolute_embeddings is true"},
    {"swin", CONFIG, "size\": 5", "size\": 6", FOVEA_UNSUPPORTED, "no smaller than a window of 6"},
    {"swin", CONFIG, "depths\": [", "depths\": [1,", FOVEA_BAD_REQUEST, "an entry for each of depths"},
    {"swin", CONFIG, "depths\": [", "depths\": [], \"x\": [", FOVEA_UNSUPPORTED, "depths is []"},
    {"swin", CONFIG, "depths\": [\n    2", "depths\": [128", FOVEA_UNSUPPORTED, "1 to 128 blocks in all"},
    {"swin", CONFIG, "dim\": 16", "dim\": 80", FOVEA_UNSUPPORTED, "split a width of 320"},
};

static void flaws_are_named(void **state)
{
    (void)state;
    for (const struct flaw *f = FLAWS; f < FLAWS + FV_COUNT(FLAWS); f++) {
        copy_model(f->model);
        edit(f->file, f->old, f->new);
        expect_refusal(f->status, f->words);
    }
}

static void flawed_scales_are_named(void **state)
{
    (void)state;
    static const struct {
        fv_weight_format format;
        const char *old, *new;
        fovea_status status;
        const char *words;
    } flaws[] = {
        {FV_WEIGHTS_FP8, "weight_scale", "weight_scalf", FOVEA_BAD_REQUEST, "qkv.weight_scale is missing"},
        {FV_WEIGHTS_FP8, "[216]", "[108]", FOVEA_BAD_REQUEST, "has shape [108]; expected [216]"},
        {FV_WEIGHTS_FP8, "\"F8_E4M3\"", "\"F8_E5M2\"", FOVEA_UNSUPPORTED, "qkv.weight is F8_E5M2"},
        {FV_WEIGHTS_NVFP4, "weight_scale_2", "weight_scale_3", FOVEA_BAD_REQUEST,
         "weight_scale_2 is missing"},
        {FV_WEIGHTS_NVFP4, "[216,5]", "[5,216]", FOVEA_BAD_REQUEST, "has shape [5, 216]; expected [216, 5]"},
        {FV_WEIGHTS_NVFP4, "\"F8_E4M3\"", "\"F8_E8M0\"", FOVEA_UNSUPPORTED, "is F8_E8M0; expected F8_E4M3"},
        {FV_WEIGHTS_NVFP4, "weight_scale_2\"", "weight_packed\" ", FOVEA_UNSUPPORTED,
         "weight_packed belongs to"},
        /* Other tools' INT8 is not rotated. */
        {FV_WEIGHTS_INT8, "weight_rotated_scale\"", "weight_scale\"        ", FOVEA_UNSUPPORTED,
         "qkv.weight belongs to"},
        {FV_WEIGHTS_INT8, "[216,128]", "[128,216]", FOVEA_BAD_REQUEST, "expected [216, 128]"},
    };
    for (size_t i = 0; i < FV_COUNT(flaws); i++) {
        write_quantized("qwen3_5", flaws[i].format);
        assert_int_equal(describe().format, flaws[i].format);
        edit(WEIGHTS, flaws[i].old, flaws[i].new);
        expect_refusal(flaws[i].status, flaws[i].words);
    }

    write_quantized("qwen3_5", FV_WEIGHTS_FP8);
    const size_t bytes = read_content(in_scratch(WEIGHTS));
    uint64_t header;
    memcpy(&header, content, sizeof header);
    memset(content + sizeof header + header, 0xff, sizeof(float)); /* the scales come first */
    write_file(WEIGHTS, "wb", content, bytes);
    expect_refusal(FOVEA_BAD_REQUEST, "qkv.weight_scale holds a scale that is negative or not finite");
}

static void the_video_processor_has_settings_of_its_own(void **state)
{
    (void)state;
    copy_model("qwen3_5");
    fv_clip_info clip = describe().clip;
    assert_true(clip.fps == 1 && clip.max_frames == 64 && clip.total_pixels == 9000 && !clip.strided);
    edit("processor_config.json", "{", "{\"video_processor\": {\"patch_size\": 8, \"fps\": 3},");
    assert_true(describe().clip.fps == 3);

    copy_model("qwen2_5_vl");
    clip = describe().clip;
    assert_true(clip.strided && clip.reports_seconds_per_grid);
    assert_true(clip.min_pixels == 3136 && clip.max_pixels == 12845056 && clip.total_pixels == 0);
}

static void missing_and_cut_files_are_named(void **state)
{
    (void)state;
    copy_model("vit");
    assert_false(truncate(in_scratch(WEIGHTS), 90000));
    expect_refusal(FOVEA_BAD_REQUEST, "model.safetensors: is truncated");
    assert_false(truncate(in_scratch(WEIGHTS), 100));
    expect_refusal(FOVEA_BAD_REQUEST, "expected at most 92");
    write_text(WEIGHTS, "");
    expect_refusal(FOVEA_BAD_REQUEST, "has 0 bytes");
    write_text(WEIGHTS, "version https://git-lfs.github.com/spec/v1\n");
    expect_refusal(FOVEA_BAD_REQUEST, "Git LFS pointer");
    unlink(in_scratch(WEIGHTS));
    expect_refusal(FOVEA_BAD_REQUEST, "has no weights");
    write_text("pytorch_model.bin", "");
    expect_refusal(FOVEA_UNSUPPORTED, "pytorch_model.bin: pickles are not read. Convert it");
    unlink(in_scratch(PROCESSOR));
    expect_refusal(FOVEA_BAD_REQUEST, "preprocessor_config.json: No such file");
    write_text(CONFIG, "[]");
    expect_refusal(FOVEA_BAD_REQUEST, "config.json: holds a list");
}

static const char *digest(int threads)
{
    static char hex[2 * FV_DIGEST_BYTES + 1];
    uint8_t bytes[FV_DIGEST_BYTES];
    fv_model *model;
    assert_int_equal(fv_model_open(scratch, &model, NULL), FOVEA_OK);
    assert_int_equal(fv_model_digest(model, threads, bytes, NULL), FOVEA_OK);
    fv_model_close(model);
    return sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes);
}

/* Users keep fingerprints beside their indexes: this may change only with the golden checkpoint. */
static const char QWEN_DIGEST[] = "3b90ceb19203981fc6b2eab130659437b96e5093727fe47c7f308c5fe74ea42a";

static void the_digest_ignores_what_does_not_shape_results(void **state)
{
    (void)state;
    copy_model("qwen3_vl");
    assert_string_equal(digest(1), QWEN_DIGEST);
    edit(CONFIG, "\"qwen3_vl\"", "\"qwen3_vl_moe\", \"text_config\": {}");
    edit(PROCESSOR, "4096", "8192");
    edit("model-00001-of-00003.safetensors", "\x01\x02\x03\x04\x05", "other");
    assert_string_equal(digest(3), QWEN_DIGEST);
}

static void the_digest_covers_weights_and_settings(void **state)
{
    (void)state;
    static const char *const edits[][3] = {
        {CONFIG, "gelu_pytorch_tanh", "gelu"},
        {CONFIG, "heads\": 2", "heads\": 1"},
        {CONFIG, "\"depth\"", "\"rope_theta\": 100, \"depth\""},
        {CONFIG, "1\n    ]", "2]"},
        {PROCESSOR, "0.5", "0.4"},
        {PROCESSOR, "{", "{\"resample\": 2,"},
        {PROCESSOR, "{", "{\"resample\": 1,"},
        {PROCESSOR, "{", "{\"cap_pixels_per_frame\": true,"},
    };
    for (size_t i = 0; i < FV_COUNT(edits); i++) {
        copy_model("qwen3_vl");
        edit(edits[i][0], edits[i][1], edits[i][2]);
        assert_string_not_equal(digest(2), QWEN_DIGEST);
    }
    copy_model("qwen3_vl");
    const size_t bytes = read_content(in_scratch("model-00002-of-00003.safetensors"));
    content[bytes - 2] ^= 1;
    write_file("model-00002-of-00003.safetensors", "wb", content, bytes);
    assert_string_not_equal(digest(2), QWEN_DIGEST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_a_sharded_tower_beside_an_fp8_language_model),
        cmocka_unit_test(processor_settings_take_priority_as_in_transformers),
        cmocka_unit_test(flaws_are_named),
        cmocka_unit_test(flawed_scales_are_named),
        cmocka_unit_test(the_video_processor_has_settings_of_its_own),
        cmocka_unit_test(missing_and_cut_files_are_named),
        cmocka_unit_test(the_digest_ignores_what_does_not_shape_results),
        cmocka_unit_test(the_digest_covers_weights_and_settings),
    };
    if (!mkdtemp(scratch))
        return EXIT_FAILURE;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    empty_scratch();
    rmdir(scratch);
    return failures;
}
