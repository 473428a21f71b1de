/* Tokenizers and text towers against what transformers computed, on the CPU and on the mock GPU. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/checkpoint/safetensors.h"
#include "pipeline/models/model.h"
#include "pipeline/models/run/texts.h"
#include "tests/support/mock_gpu.h"

#define GOLDEN FOVEA_TESTS_DIR "/golden"

enum { TEXTS = 25, MAX_DIM = 24, STAGING_BYTES = 1 << 19, GRAPH_ROWS = 256 };

typedef struct golden {
    const char *name;
    fv_model *vision;
    fv_text_side *text;
    json_t *cases; /* the first TEXTS have vectors */
} golden;

static int open_golden(void **state)
{
    static golden g;
    g = (golden){.name = *state};
    *state = &g;
    char path[PATH_MAX];
    snprintf(path, sizeof path, GOLDEN "/expected/%s_text.json", g.name);
    g.cases = json_load_file(path, JSON_ALLOW_NUL, NULL);
    snprintf(path, sizeof path, GOLDEN "/text_models/%s", g.name);
    return !g.cases || fv_model_open(path, &g.vision, NULL) || fv_text_open(g.vision, &g.text, NULL);
}

static int close_golden(void **state)
{
    golden *g = *state;
    fv_text_close(g->text);
    fv_model_close(g->vision);
    json_decref(g->cases);
    return 0;
}

/* ---- Tokens ---- */

static fv_tokens tokenize(const golden *g, const char *text, size_t bytes)
{
    fv_tokens tokens;
    fovea_error err;
    if (fv_text_tokenize(g->text, text, bytes, &tokens, &err) != FOVEA_OK)
        fail_msg("%s", err.message);
    return tokens;
}

static fv_tokens tokenize_case(const golden *g, size_t index)
{
    const json_t *text = json_object_get(json_array_get(g->cases, index), "text");
    return tokenize(g, json_string_value(text), json_string_length(text));
}

static void ids_are_those_of_transformers(void **state)
{
    const golden *g = *state;
    assert_true(json_array_size(g->cases) > 100);
    for (size_t i = 0; i < json_array_size(g->cases); i++) {
        const json_t *expected = json_array_get(g->cases, i), *ids = json_object_get(expected, "ids");
        const fv_tokens tokens = tokenize_case(g, i);
        bool same = (size_t)tokens.count == json_array_size(ids) &&
                    tokens.truncated == json_is_true(json_object_get(expected, "cut"));
        for (int at = 0; same && at < tokens.count; at++)
            same = tokens.ids[at] == json_integer_value(json_array_get(ids, (size_t)at));
        if (!same)
            fail_msg("%s: text %zu has other ids", g->name, i);
    }
}

static void assert_refused(const golden *g, const char *text, size_t bytes, fovea_status status,
                           const char *words)
{
    fv_tokens tokens;
    fovea_error err;
    assert_int_equal(fv_text_tokenize(g->text, text, bytes, &tokens, &err), status);
    if (!strstr(err.message, words))
        fail_msg("\"%s\" lacks \"%s\"", err.message, words);
}

static void empty_and_malformed_texts_are_refused(void **state)
{
    static const char *const malformed[] = {"caf\xe9",         "caf\xc3",     "caf\xc0\xaf",
                                            "caf\xed\xa0\x80", "caf\x80 bar", "caf\xf4\x90\x80\x80"};
    assert_refused(*state, NULL, 0, FOVEA_BAD_REQUEST, "the text is empty");
    for (size_t i = 0; i < FV_COUNT(malformed); i++)
        assert_refused(*state, malformed[i], strlen(malformed[i]), FOVEA_BAD_REQUEST, "at offset 3 ");
}

static void a_long_text_has_the_tokens_of_its_start(void **state)
{
    enum { BYTES = 1 << 20, START = 1800 };
    static const char *const units[] = {"so very long ", "\xe7\x8c\xab", "cat\n", "\xcc\x81\xcc\xa3"};
    const golden *g = *state;
    char *text = test_malloc(BYTES);
    for (size_t i = 0; i < FV_COUNT(units) - 1; i++) {
        const size_t unit = strlen(units[i]), bytes = BYTES / unit * unit;
        for (size_t at = 0; at < bytes; at += unit)
            memcpy(text + at, units[i], unit);
        const fv_tokens all = tokenize(g, text, bytes), start = tokenize(g, text, START / unit * unit);
        assert_true(all.truncated);
        assert_int_equal(all.count, fv_text_describe(g->text)->max_tokens);
        assert_memory_equal(all.ids, start.ids, (size_t)all.count * sizeof *all.ids);
    }
    for (size_t at = 0; at < BYTES; at += 4) /* marks, every other of which is out of order */
        memcpy(text + at, units[FV_COUNT(units) - 1], 4);
    assert_true(tokenize(g, text, BYTES).truncated);

    text[BYTES - 1] = (char)0xff;
    assert_refused(g, text, BYTES, FOVEA_BAD_REQUEST, "not UTF-8");
    memset(text, ' ', BYTES);
    text[BYTES - 1] = 'a';
    if (strcmp(g->name, "siglip2") != 0) { /* whose spaces are tokens */
        assert_refused(g, text, BYTES, FOVEA_TOO_LARGE, "runs of spaces");
        assert_int_equal(tokenize(g, text + BYTES - 60000, 60000).count, tokenize(g, "a", 1).count);
    }
    test_free(text);
}

/* ---- Vectors ---- */

typedef struct rig {
    const golden *golden;
    const fv_backend_ops *ops;
    fv_backend *backend;
    fv_stream *stream;
    fv_tower *tower;
    uint8_t *staged; /* these three are the device's */
    float *vectors;
    int32_t *not_finite;
} rig;

typedef float vector[MAX_DIM];

static rig open_rig(const golden *g, const fv_backend_ops *ops)
{
    rig r = {g, ops, .backend = ops->open(&(fv_backend_options){.threads = 2}, NULL)};
    assert_non_null(r.backend);
    r.stream = ops->stream_create(r.backend, NULL);
    r.staged = ops->alloc(r.backend, FV_MEMORY_DEVICE, STAGING_BYTES, NULL);
    r.vectors = ops->alloc(r.backend, FV_MEMORY_DEVICE, TEXTS * sizeof(vector), NULL);
    r.not_finite = ops->alloc(r.backend, FV_MEMORY_DEVICE, sizeof *r.not_finite, NULL);
    const fv_tower_limits limits = {TEXTS * fv_text_describe(g->text)->max_tokens, TEXTS, GRAPH_ROWS, 1};
    assert_int_equal(fv_tower_load(fv_text_model(g->text), r.backend, &limits, &r.tower, NULL), FOVEA_OK);
    return r;
}

static void close_rig(rig *r)
{
    fv_tower_destroy(r->tower);
    r->ops->free(r->backend, FV_MEMORY_DEVICE, r->not_finite);
    r->ops->free(r->backend, FV_MEMORY_DEVICE, r->vectors);
    r->ops->free(r->backend, FV_MEMORY_DEVICE, r->staged);
    r->ops->stream_destroy(r->stream);
    r->ops->close(r->backend);
}

/* Encodes `count` texts from number `first` on, as one batch, into the same places of `vectors`. */
static void encode(const rig *r, int first, int count, vector *vectors)
{
    static _Alignas(FV_STAGING_ALIGNMENT) uint8_t host[STAGING_BYTES];
    fv_staging staging = {.host = host, .device = r->staged};
    fv_tokens tokens[TEXTS];
    fv_segment segments[TEXTS];
    for (int i = 0; i < count; i++) {
        tokens[i] = tokenize_case(r->golden, (size_t)first + (size_t)i);
        segments[i] = (fv_segment){fv_text_geometry(r->golden->text, &tokens[i]), .tokens = &tokens[i]};
        staging.capacity += fv_tower_staging_size(fv_text_model(r->golden->text), &segments[i].geometry);
    }
    assert_true(staging.capacity <= sizeof host);
    fv_tower_stage(r->tower, segments, count, &staging);
    r->ops->copy(r->stream, staging.device, host, staging.used);
    fv_tower_encode(r->tower, r->stream, segments, count, (fv_tower_extras){0});

    fv_output_job jobs[TEXTS];
    for (int i = 0; i < count; i++) {
        jobs[i] = fv_tower_result(r->tower, &segments[i], true);
        jobs[i].out = r->vectors + (ptrdiff_t)i * MAX_DIM;
        jobs[i].not_finite = r->not_finite;
    }
    r->ops->write_output(r->stream, jobs, count);
    r->ops->copy(r->stream, vectors + first, r->vectors, (size_t)count * sizeof(vector));
    assert_int_equal(r->ops->stream_wait(r->stream, NULL), FOVEA_OK);
}

static void assert_near_transformers(const golden *g, vector *ours)
{
    const int dim = fv_model_describe(g->vision)->dim;
    char file[64];
    fv_safetensors *stored;
    fv_tensor expected;
    snprintf(file, sizeof file, "%s_text.safetensors", g->name);
    assert_int_equal(fv_safetensors_open(GOLDEN "/expected", file, &stored, NULL), FOVEA_OK);
    assert_int_equal(fv_safetensors_get(stored, "texts", FV_SHAPE(TEXTS, dim), &expected, NULL), FOVEA_OK);
    float values[TEXTS * MAX_DIM];
    fv_to_floats(values, expected.data, FV_F32, expected.count);
    fv_safetensors_close(stored);
    for (int i = 0; i < TEXTS; i++) {
        double difference = 0, length = 0;
        for (int c = 0; c < dim; c++) {
            difference += pow((double)ours[i][c] - values[i * dim + c], 2);
            length += pow(values[i * dim + c], 2);
        }
        if (!(sqrt(difference / length) < 5e-5))
            fail_msg("%s: text %d is %g off", g->name, i, sqrt(difference / length));
    }
}

/* Batches shrink, so that each finds leftovers of a larger one in its graph's spare rows. */
static void check_back_end(const golden *g, const fv_backend_ops *ops)
{
    static const int sizes[] = {7, 3, 2, 1};
    vector together[TEXTS], apart[TEXTS];
    rig r = open_rig(g, ops);
    encode(&r, 0, TEXTS, together);
    assert_near_transformers(g, together);
    assert_int_equal(fv_tower_record(r.tower, r.stream, NULL), FOVEA_OK);
    for (size_t i = 0; i < FV_COUNT(sizes); i++) {
        memset(apart, 0, sizeof apart);
        for (int first = 0; first < TEXTS; first += sizes[i])
            encode(&r, first, FV_MIN(sizes[i], TEXTS - first), apart);
        assert_memory_equal(apart, together, sizeof together);
    }
    close_rig(&r);
}

static void vectors_are_right_in_any_batch(void **state)
{
    check_back_end(*state, &fv_cpu_backend);
    check_back_end(*state, &fv_reference_backend);
}

static void a_gpu_replays_graphs_and_keeps_its_promises(void **state)
{
    mock.replays = mock.kept_promises = 0;
    check_back_end(*state, &mock_gpu);
    assert_true(mock.replays >= TEXTS);
    assert_true(mock.kept_promises > 0);
}

/* No back end but a real GPU's has 16-bit activations, so this looks at what one would be sent. */
static void a_narrow_upload_is_the_wide_one_rounded(void **state)
{
    enum { COUNT = 3, MAX_VALUES = COUNT * 77 * 32 };
    static _Alignas(FV_STAGING_ALIGNMENT) uint8_t host[2][STAGING_BYTES];
    static uint16_t rounded[MAX_VALUES];
    const golden *g = *state;
    const fv_model *m = fv_text_model(g->text);
    fv_tokens tokens[COUNT];
    fv_segment staged[2][COUNT];
    for (int narrow = 0; narrow < 2; narrow++) {
        for (int i = 0; i < COUNT; i++) {
            tokens[i] = tokenize_case(g, (size_t)i);
            staged[narrow][i] = (fv_segment){fv_text_geometry(g->text, &tokens[i]), .tokens = &tokens[i]};
        }
        fv_token_embedder *embedder = fv_token_embedder_create(m, narrow ? FV_BF16 : FV_F32);
        fv_texts_stage(embedder, staged[narrow], COUNT,
                       &(fv_staging){host[narrow], host[narrow], 0, STAGING_BYTES});
        fv_token_embedder_destroy(embedder);
    }
    const size_t values = (size_t)(*staged[1][COUNT - 1].last_row + 1) * (size_t)m->width;
    assert_in_range(values, 1, MAX_VALUES);
    fv_from_floats(rounded, FV_BF16, staged[0][0].embeddings, values);
    assert_memory_equal(staged[1][0].embeddings, rounded, values * sizeof *rounded);
}

static void the_text_side_leaves_the_pictures_digest_alone(void **state)
{
    const golden *g = *state;
    char folder[PATH_MAX];
    fv_model *alone;
    uint8_t without[FV_DIGEST_BYTES], with[FV_DIGEST_BYTES], text[FV_DIGEST_BYTES];
    snprintf(folder, sizeof folder, GOLDEN "/text_models/%s", g->name);
    assert_int_equal(fv_model_open(folder, &alone, NULL), FOVEA_OK);
    assert_int_equal(fv_model_digest(alone, 1, without, NULL), FOVEA_OK);
    assert_int_equal(fv_model_digest(g->vision, 1, with, NULL), FOVEA_OK);
    assert_int_equal(fv_text_digest(g->text, 1, text, NULL), FOVEA_OK);
    fv_model_close(alone);
    assert_memory_equal(with, without, sizeof with);
    assert_memory_not_equal(text, with, sizeof with);
}

static void logits_are_ready_to_apply(void **state)
{
    const golden *g = *state;
    const fv_text_info *info = fv_text_describe(g->text);
    const bool clip = strcmp(g->name, "clip") == 0;
    assert_true(fabs(info->logit_scale / (clip ? 100 : exp(4.75)) - 1) < 0.02); /* its logarithm is in bf16 */
    assert_true(info->logit_bias == (clip ? 0 : -12.5));
}

#define ON(model, test)                                         \
    {                                                           \
#test " " model, test, open_golden, close_golden, model \
    }
#define ON_EACH(test) ON("clip", test), ON("siglip", test), ON("siglip2", test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH(ids_are_those_of_transformers),
        ON_EACH(empty_and_malformed_texts_are_refused),
        ON_EACH(a_long_text_has_the_tokens_of_its_start),
        ON_EACH(vectors_are_right_in_any_batch),
        ON_EACH(a_gpu_replays_graphs_and_keeps_its_promises),
        ON_EACH(a_narrow_upload_is_the_wide_one_rounded),
        ON_EACH(the_text_side_leaves_the_pictures_digest_alone),
        ON_EACH(logits_are_ready_to_apply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
