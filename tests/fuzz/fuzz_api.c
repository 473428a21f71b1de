/* The body of POST /v1/embeddings. Its JSON and its base64 are also read by Jansson and by libsodium, and
 * whatever those accept must be read alike. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "server/http/base64.h"
#include "server/http/body.h"
#include "tests/fuzz/support.h"

enum { MAX_ITEMS = 20 };

/* The real one lies beside the code that opens engines. */
fovea_status fv_models_find(const fv_models *models, const char *name, const fv_served_model **found,
                            fovea_error *err)
{
    *found = models->at;
    return !name || !strcmp(name, models->at->name) ? FOVEA_OK
                                                    : fv_fail(err, FOVEA_BAD_REQUEST, "no model %s", name);
}

static fv_text copy_of(const uint8_t *data, size_t bytes)
{
    const fv_text text = {calloc(1, bytes + 1), bytes};
    assert(text.data);
    memcpy(text.data, data, bytes);
    return text;
}

static void read_body(fv_text text)
{
    static const fovea_info info = {.dim = 8};
    static const fv_models models = {.at = {{.name = "m", .info = &info}}, .count = 1};
    fv_body body;
    fv_body_error failure;
    if (fuzz_succeeded(fv_body_read(&body, text, FV_MODALITY_UNSAID, &models, MAX_ITEMS, &failure),
                       &failure.error)) {
        const fovea_request *request = &body.wire.embed;
        assert(request->item_count >= 1 && request->item_count <= MAX_ITEMS);
        assert(request->output == FOVEA_OUTPUT_POOLED && request->dtype == FOVEA_F32 && !body.wire.parts &&
               !body.wire.shm);
        for (size_t i = 0; i < request->item_count; i++) {
            const char *start = request->items[i].payloads->data;
            assert(start > text.data && start + request->items[i].payloads->bytes < text.data + text.bytes);
        }
    }
    fv_body_free(&body);
}

static void compare_values(fv_json ours, const json_t *theirs)
{
    if (json_is_string(theirs)) {
        assert(ours.kind == FV_JSON_STRING);
        const fv_text text = fv_json_string(ours);
        assert(text.bytes == json_string_length(theirs) &&
               !memcmp(text.data, json_string_value(theirs), text.bytes));
    } else if (json_is_number(theirs)) {
        assert(ours.kind == FV_JSON_NUMBER && fv_json_number(ours) == json_number_value(theirs));
    } else if (json_is_array(theirs)) {
        size_t count = 0;
        for (fv_json element; fv_json_next(&ours, &element);)
            compare_values(element, json_array_get(theirs, count++));
        assert(ours.kind == FV_JSON_ARRAY && count == json_array_size(theirs));
    } else if (json_is_object(theirs)) {
        assert(ours.kind == FV_JSON_OBJECT);
        fv_json input;
        fv_json_members(ours, "input", &input, 1);
        compare_values(input, json_object_get(theirs, "input"));
    } else {
        assert(ours.kind == (json_is_true(theirs)    ? FV_JSON_TRUE
                             : json_is_false(theirs) ? FV_JSON_FALSE
                                                     : FV_JSON_NULL));
    }
}

static void compare_json(fv_text text)
{
    if (strlen(text.data) < text.bytes)
        return; /* Jansson overlooks a zero after a number */
    json_t *theirs =
        json_loadb(text.data, text.bytes, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    fv_json ours;
    fovea_error err;
    if (!fuzz_succeeded(fv_json_open(text, &ours, &err), &err))
        assert(!theirs || strstr(err.message, "nesting"));
    else if (theirs)
        compare_values(ours, theirs);
    json_decref(theirs);
}

static void compare_base64(fv_text text)
{
    unsigned char *theirs = malloc(text.bytes + 1);
    size_t bytes;
    bool ascii = true;
    for (size_t i = 0; i < text.bytes; i++)
        ascii &= text.data[i] > 0 && text.data[i] < 0x7f; /* libsodium misreads the others */
    const bool valid = ascii && !sodium_base642bin(theirs, text.bytes, text.data, text.bytes, "\r\n", &bytes,
                                                   NULL, sodium_base64_VARIANT_ORIGINAL);
    fovea_error err;
    const bool decoded = fuzz_succeeded(fv_base64_decode(text.data, &text.bytes, &err), &err);
    assert(!valid || (decoded && text.bytes == bytes && !memcmp(text.data, theirs, bytes)));
    free(theirs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    void (*const readers[])(fv_text) = {read_body, compare_json, compare_base64};
    for (size_t i = 0; i < FV_COUNT(readers); i++) {
        const fv_text text = copy_of(data, bytes);
        readers[i](text);
        free(text.data);
    }
    return 0;
}
