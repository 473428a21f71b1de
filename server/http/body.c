#include "server/http/body.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "protocol/parse.h"

enum { SHORT_BYTES = 1024 }; /* the most that an option's value may have */

/* What infinity-client sends when its caller names no model. */
#define UNNAMED_MODEL "default/not-specified"

/* The fields that are read. Those from `fit` on are the wire protocol's own, and are passed on as they are.
 */
#define FIELD_NAMES                                                                                      \
    "input|messages|model|modality|encoding_format|embedding_type|encoding_type|embed_dtype|endianness|" \
    "dimensions|normalized|truncate|truncate_prompt_tokens|priority|mm_processor_kwargs|"                \
    "output|layers|crops|"                                                                               \
    "fit|size|decode|salvage|fingerprint|deadline_ms|min_pixels|max_pixels|total_pixels"
/* clang-format off */
typedef enum body_field {
    INPUT, MESSAGES, MODEL, MODALITY, ENCODING_FORMAT, EMBEDDING_TYPE, ENCODING_TYPE, EMBED_DTYPE, ENDIANNESS,
    DIMENSIONS, NORMALIZED, TRUNCATE, TRUNCATE_PROMPT_TOKENS, PRIORITY, MM_PROCESSOR_KWARGS,
    OUTPUT, LAYERS, CROPS,
    FIT, SIZE, DECODE, SALVAGE, FINGERPRINT, DEADLINE_MS, MIN_PIXELS, MAX_PIXELS, TOTAL_PIXELS, FIELD_COUNT
} body_field;
/* clang-format on */

typedef struct body_reader {
    fv_json fields[FIELD_COUNT];
    fv_body *body;
    json_t *header;
    fv_body_error *failure;
    fovea_error *err; /* the failure's */
} body_reader;

/* ---- One field ---- */

/* Returns the field, and makes it the subject of any failure that follows. */
static fv_json turn_to(body_reader *reader, body_field field)
{
    int length;
    const char *name = fv_choice_at(FIELD_NAMES, (int)field, &length);
    snprintf(reader->failure->param, sizeof reader->failure->param, "%.*s", length, name);
    return reader->fields[field];
}

static fovea_status refuse(const body_reader *reader, fv_json value, const char *rule)
{
    return fv_fail(reader->err, FOVEA_BAD_REQUEST, "%s is %.*s, but must be %s", reader->failure->param,
                   (int)FV_MIN(value.bytes, 80), value.text, rule);
}

/* Leaves *index alone if the field is absent. Jina and NVIDIA also take a list, of which we take those of one
 * word.
 */
static fovea_status read_choice(body_reader *reader, body_field field, const char *choices, int *index)
{
    const fv_json given = turn_to(reader, field);
    fv_json value = given, rest = given, second;
    if (!given.kind)
        return FOVEA_OK;
    if (given.kind == FV_JSON_ARRAY && fv_json_next(&rest, &value) && fv_json_next(&rest, &second))
        value = given;
    char rule[80];
    snprintf(rule, sizeof rule, "one of %s", choices);
    if (value.kind != FV_JSON_STRING)
        return refuse(reader, given, rule);
    const char *word = fv_json_name(value);
    *index = fv_choice_index(choices, word);
    return *index >= 0 ? FOVEA_OK
                       : fv_fail(reader->err, FOVEA_BAD_REQUEST, "%s is \"%.80s\", but must be %s",
                                 reader->failure->param, word, rule);
}

/* An absent field counts as 0. */
static fovea_status read_integer(body_reader *reader, body_field field, int *number)
{
    const fv_json value = turn_to(reader, field);
    const double real = value.kind == FV_JSON_NUMBER ? fv_json_number(value) : 0;
    if ((value.kind && value.kind != FV_JSON_NUMBER) || real != floor(real) || fabs(real) > INT_MAX)
        return refuse(reader, value, "a whole number");
    *number = (int)real;
    return FOVEA_OK;
}

static fovea_status set(body_reader *reader, const char *name, json_t *value)
{
    return json_object_set_new(reader->header, name, value) ? fv_fail_memory(reader->err) : FOVEA_OK;
}

/* ---- Options ---- */

static fovea_status read_model(body_reader *reader, const fv_models *models)
{
    const fv_json value = turn_to(reader, MODEL);
    if (value.kind && value.kind != FV_JSON_STRING)
        return refuse(reader, value, "a string");
    const char *name = value.kind ? fv_json_name(value) : "";
    const bool named = *name && strcmp(name, UNNAMED_MODEL) != 0;
    const fovea_status status =
        fv_models_find(models, named ? name : NULL, &reader->body->model, reader->err);
    reader->failure->unknown_model = status != FOVEA_OK;
    FV_TRY(status);
    return named ? set(reader, "model", json_string_nocheck(name)) : FOVEA_OK;
}

static fovea_status read_encoding(body_reader *reader)
{
    fv_body *body = reader->body;
    int encoding = FV_ENCODING_FLOAT, type = FV_F32, endianness, dimensions;
    for (body_field field = ENCODING_FORMAT; field <= ENCODING_TYPE; field++)
        FV_TRY(read_choice(reader, field, "float|base64|binary|ubinary", &encoding));
    FV_TRY(read_choice(reader, EMBED_DTYPE, "float32|float16|bfloat16", &type));
    FV_TRY(read_choice(reader, ENDIANNESS, "little|native", &endianness));
    body->encoding = (fv_api_encoding)encoding;
    body->base64_dtype = (fv_dtype)type;

    FV_TRY(read_integer(reader, DIMENSIONS, &dimensions));
    if (dimensions && dimensions != body->model->info->dim)
        return fv_fail(
            reader->err, FOVEA_UNSUPPORTED,
            "dimensions is %d, but this model's vectors have %d, and it was not trained to have them "
            "cut short; leave dimensions out",
            dimensions, body->model->info->dim);

    const fv_json normalized = turn_to(reader, NORMALIZED);
    if (normalized.kind > FV_JSON_TRUE)
        return refuse(reader, normalized, "true or false");
    return set(reader, "normalize", json_boolean(normalized.kind != FV_JSON_FALSE));
}

/* These fields of the wire protocol ask for other arrays, so they cannot be ignored like unknown ones. */
static fovea_status check_output(body_reader *reader)
{
    for (body_field field = OUTPUT; field <= CROPS; field++) {
        const fv_json value = turn_to(reader, field);
        const bool pooled =
            field == OUTPUT && value.kind == FV_JSON_STRING && !strcmp(fv_json_name(value), "pooled");
        if (value.kind && !pooled)
            return fv_inputs_refuse_field(reader->failure->param, reader->err);
    }
    return FOVEA_OK;
}

static fovea_status read_truncation(body_reader *reader)
{
    const fv_json_kind kind = reader->fields[TRUNCATE].kind;
    int side = kind == FV_JSON_FALSE;
    if (kind != FV_JSON_FALSE && kind != FV_JSON_TRUE)
        FV_TRY(read_choice(reader, TRUNCATE, "END|START|NONE", &side));
    reader->body->refuse_truncated = side != 0;
    return read_integer(reader, TRUNCATE_PROMPT_TOKENS, &reader->body->most_tokens);
}

static fovea_status read_wire_fields(body_reader *reader)
{
    int priority;
    FV_TRY(read_integer(reader, PRIORITY, &priority));
    FV_TRY(set(reader, "priority", json_integer(-priority))); /* in vLLM, lower goes first */

    if (reader->fields[MM_PROCESSOR_KWARGS].kind == FV_JSON_OBJECT) {
        fv_json bounds[2];
        fv_json_members(reader->fields[MM_PROCESSOR_KWARGS], "min_pixels|max_pixels", bounds, 2);
        for (int i = 0; i < 2; i++)
            reader->fields[MIN_PIXELS + i] = bounds[i].kind ? bounds[i] : reader->fields[MIN_PIXELS + i];
    }
    for (body_field field = FIT; field < FIELD_COUNT; field++) {
        const fv_json value = turn_to(reader, field);
        if (!value.kind)
            continue;
        json_t *parsed =
            value.bytes > SHORT_BYTES
                ? NULL
                : json_loadb(value.text, value.bytes, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
        FV_TRY(parsed ? set(reader, reader->failure->param, parsed)
                      : refuse(reader, value, "a short value, as in the wire protocol"));
    }
    return FOVEA_OK;
}

/* ---- Inputs ---- */

static fovea_status read_inputs(body_reader *reader, fv_api_inputs *inputs)
{
    int modality = -1;
    if (reader->fields[MODALITY].kind !=
        FV_JSON_ARRAY) /* NVIDIA's has an entry for each input, and says nothing new */
        FV_TRY(read_choice(reader, MODALITY, "text_image|text|image", &modality));
    inputs->modality = modality < 0 ? inputs->modality : (fv_modality)modality;

    fv_body *body = reader->body;
    const bool chat = reader->fields[MESSAGES].kind;
    const fv_json value = turn_to(reader, chat ? MESSAGES : INPUT);
    if (chat && reader->fields[INPUT].kind)
        return fv_fail(reader->err, FOVEA_BAD_REQUEST,
                       "the body has both input and messages; send one of them");
    if (!value.kind)
        return fv_fail(reader->err, FOVEA_BAD_REQUEST,
                       "input is missing; the shortest body is {\"input\":\"a cat\"}");
    body->inputs_field = chat ? "messages" : "input";
    body->is_list = !chat && value.kind == FV_JSON_ARRAY;

    const fovea_status status =
        (chat ? fv_inputs_read_messages : fv_inputs_read_list)(inputs, value, reader->err);
    if (status != FOVEA_OK)
        fv_body_blame(body, json_array_size(inputs->items), reader->failure);
    else if (!inputs->items)
        return fv_fail(reader->err, FOVEA_BAD_REQUEST, "%s is empty; send at least one text or picture",
                       body->inputs_field);
    return status;
}

/* ---- The body ---- */

static fovea_status read_fields(body_reader *reader, fv_text text, const fv_models *models,
                                fv_api_inputs *inputs)
{
    fv_json root;
    FV_TRY(fv_json_open(text, &root, reader->err));
    if (root.kind != FV_JSON_OBJECT)
        return fv_fail(reader->err, FOVEA_BAD_REQUEST,
                       "the body must be a JSON object, such as {\"input\":\"a cat\"}");
    fv_json_members(root, FIELD_NAMES, reader->fields, FIELD_COUNT);
    FV_TRY(read_model(reader, models));
    FV_TRY(check_output(reader));
    FV_TRY(read_encoding(reader));
    FV_TRY(read_truncation(reader));
    FV_TRY(read_wire_fields(reader));
    FV_TRY(read_inputs(reader, inputs));
    *reader->failure->param = 0;
    return set(reader, "items", json_incref(inputs->items));
}

fovea_status fv_body_read(fv_body *body, fv_text text, fv_modality modality, const fv_models *models,
                          size_t max_items, fv_body_error *failure)
{
    *body = (fv_body){0};
    *failure = (fv_body_error){0};
    fv_api_inputs inputs = {.max_items = max_items, .modality = modality};
    body_reader reader = {.body = body,
                          .header = json_pack("{si ss}", "v", FV_WIRE_VERSION, "output", "pooled"),
                          .failure = failure,
                          .err = &failure->error};
    fovea_status status = read_fields(&reader, text, models, &inputs);
    body->payloads = inputs.payloads;
    if (status == FOVEA_OK)
        status = fv_wire_request_read(&body->wire, json_incref(reader.header),
                                      (fv_payload_list){inputs.payloads, json_array_size(inputs.items)},
                                      max_items, reader.err);
    json_decref(inputs.items);
    json_decref(reader.header);
    return status;
}

void fv_body_free(fv_body *body)
{
    fv_wire_request_free(&body->wire);
    free(body->payloads);
}

fovea_status fv_body_check_cuts(const fv_body *body, const fovea_job *job, fv_body_error *failure)
{
    const int length = body->model->info->max_text_tokens;
    for (size_t i = 0; i < job->count; i++) {
        const fovea_result *result = &job->results[i];
        if (body->refuse_truncated && result->truncated)
            fv_error_set(&failure->error, FOVEA_BAD_REQUEST,
                         "the text is longer than this model's %d tokens; shorten it, or leave truncate out "
                         "to have its end cut off",
                         length);
        else if (body->most_tokens > 0 && result->text_tokens > body->most_tokens)
            fv_error_set(&failure->error, FOVEA_UNSUPPORTED,
                         "a text is cut only at this model's %d tokens, not at %d; shorten it, or leave "
                         "truncate_prompt_tokens out",
                         length, body->most_tokens);
        else
            continue;
        fv_body_blame(body, i, failure);
        return failure->error.status;
    }
    return FOVEA_OK;
}

void fv_body_blame(const fv_body *body, size_t index, fv_body_error *failure)
{
    fovea_error *error = &failure->error;
    snprintf(failure->param, sizeof failure->param, "%s", body->inputs_field);
    if (body->is_list)
        fv_error_set(error, error->status, "%s[%zu]: %s", body->inputs_field, index, error->message);
    else
        fv_error_set(error, error->status, "%s: %s", body->inputs_field, error->message);
}
