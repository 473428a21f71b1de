#include "clients/cli/load/api/messages.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

static bool is_type(const char *type, const char *name)
{
    return type && !strcmp(type, name);
}

/* ---- Requests ---- */

/* Servers go by the content, so the subtype only has to be one that they know. */
static char *data_uri(const fovea_file *file, bool video)
{
    const char *prefix = video ? "\"data:video/mp4;base64," : "\"data:image/jpeg;base64,";
    const size_t room = sodium_base64_encoded_len(file->bytes, sodium_base64_VARIANT_ORIGINAL);
    char *uri = malloc(strlen(prefix) + room + 1);
    if (!uri)
        return NULL;
    char *digits = stpcpy(uri, prefix);
    sodium_bin2base64(digits, room, file->data, file->bytes, sodium_base64_VARIANT_ORIGINAL);
    memcpy(digits + room - 1, "\"", 2);
    return uri;
}

fovea_status fv_api_encode_input(fovea_file *file, const char *type, fovea_error *err)
{
    char *element;
    if (is_type(type, "text")) {
        json_t *text = json_stringn(file->data, file->bytes);
        if (!text)
            return fv_fail(err, FOVEA_BAD_REQUEST, "a text must be UTF-8");
        element = json_dumps(text, JSON_ENCODE_ANY);
        json_decref(text);
    } else {
        element = data_uri(file, is_type(type, "video"));
    }
    if (!element)
        return fv_fail_memory(err);
    free((void *)file->data);
    *file = (fovea_file){element, strlen(element)};
    return FOVEA_OK;
}

/* The inputs are copied in as they are, since Jansson would scan each of their bytes again. */
char *fv_api_encode_request(const fovea_query *query, const char *model, size_t *bytes)
{
    const char *type = query->items ? query->items->type : NULL;
    const char *modality = is_type(type, "text") ? "text" : is_type(type, "video") ? NULL : "image";
    json_t *fields = json_pack("{ss ss* ss s[]}", "model", model, "modality", modality, "encoding_format",
                               "base64", "input");
    const size_t field_bytes = fields ? json_dumpb(fields, NULL, 0, JSON_COMPACT) : 0;
    size_t room = field_bytes;
    for (size_t i = 0; i < query->file_count; i++)
        room += query->files[i].bytes + 1;
    char *body = field_bytes ? malloc(room) : NULL;
    if (body) {
        char *at = body + json_dumpb(fields, body, room, JSON_COMPACT) - strlen("]}");
        for (size_t i = 0; i < query->file_count; i++) {
            if (i)
                *at++ = ',';
            at = mempcpy(at, query->files[i].data, query->files[i].bytes);
        }
        *bytes = (size_t)((char *)mempcpy(at, "]}", 2) - body);
    }
    json_decref(fields);
    return body;
}

/* ---- Replies ---- */

fovea_status fv_api_decode_error(long http_status, const json_t *body, fovea_error *err)
{
    const json_t *error = json_object_get(body, "error");
    const char *code = json_string_value(json_object_get(error, "code"));
    const char *message = json_string_value(json_object_get(error, "message"));
    fovea_status status = http_status == 429       ? FOVEA_BUSY
                          : http_status / 100 == 4 ? FOVEA_BAD_REQUEST
                                                   : FOVEA_INTERNAL;
    for (fovea_status named = FOVEA_BAD_REQUEST; code && named <= FOVEA_INTERNAL; named++)
        if (!strcmp(code, fovea_status_name(named)))
            status = named;
    return fv_fail(err, status, "HTTP %ld: %s", http_status, message ? message : "no reason was given");
}

static bool decode_vector(const json_t *entry, fovea_array *array)
{
    const json_t *digits = json_object_get(entry, "embedding");
    const size_t length = json_string_length(digits);
    unsigned char *data = length ? malloc(length) : NULL;
    array->data = data;
    if (!data || sodium_base642bin(data, length, json_string_value(digits), length, NULL, &array->bytes, NULL,
                                   sodium_base64_VARIANT_ORIGINAL) != 0)
        return false;
    array->dtype = "f32";
    array->rank = 1;
    array->shape[0] = (int64_t)(array->bytes / sizeof(float));
    array->truncated = json_is_true(json_object_get(entry, "truncated"));
    return array->bytes % sizeof(float) == 0;
}

void fv_api_free_arrays(fovea_reply *reply)
{
    for (size_t i = 0; i < reply->count; i++)
        free((void *)reply->items[i].data);
    free((void *)reply->items);
    reply->items = NULL;
    reply->count = 0;
}

void fv_api_decode_reply(const json_t *body, size_t count, fovea_reply *reply)
{
    const json_t *entries = json_object_get(body, "data");
    fovea_array *arrays = calloc(count, sizeof *arrays);
    if (!arrays) {
        fv_error_set(&reply->error, FOVEA_INTERNAL, "out of host memory");
        return;
    }
    bool whole = json_array_size(entries) == count;
    reply->items = arrays;
    for (; whole && reply->count < count; reply->count++) {
        arrays[reply->count].item = reply->count;
        whole = decode_vector(json_array_get(entries, reply->count), &arrays[reply->count]);
    }
    if (!whole) {
        fv_api_free_arrays(reply);
        reply->malformed = true;
        fv_error_set(&reply->error, FOVEA_INTERNAL, "the reply does not hold %zu vector(s) in base64", count);
        return;
    }
    /* These are fovea's additions, which another server leaves out. */
    reply->fingerprint = reply->numerics = "";
    json_unpack((json_t *)body, "{s?s s?s s?{s?F s?F s?F s?F}}", "fingerprint", &reply->fingerprint,
                "numerics", &reply->numerics, "timing_ms", "decode", &reply->decode_ms, "queue",
                &reply->queue_ms, "encode", &reply->encode_ms, "total", &reply->total_ms);
}
