#include "protocol/parse.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/choice.h"
#include "protocol/fields.h"
#include "protocol/values.h"
#include "protocol/wire.h"

/* ---- Fields from a table ---- */

static fovea_status read_list(const fv_object *object, const fv_field *field, void *base, fovea_error *err)
{
    int *values = NULL;
    const fovea_status status =
        fv_object_list(object, field->name, &field->allowed, field->columns, field->longest, &values, err);
    const size_t count = json_array_size(json_object_get(object->json, field->name));
    fv_list_store(field->parsed, base, (fv_integer_list){values, count});
    return status;
}

static fovea_status read_field(const fv_object *object, const fv_field *field, void *base, fovea_error *err)
{
    void *at = fv_member_at(field->parsed, base);
    double number;
    switch (field->kind) {
    case FV_FIELD_SWITCH: return fv_object_switch(object, field->name, at, err);
    case FV_FIELD_TEXT: return fv_object_text(object, field->name, field->longest, at, err);
    case FV_FIELD_CHOICE:
        return fv_object_choice(object, field->name, field->form, field->first_choice, at, err);
    case FV_FIELD_SIZE: return fv_object_size(object, field->name, &field->allowed, at, err);
    case FV_FIELD_LIST: return read_list(object, field, base, err);
    case FV_FIELD_TIMES:
        return fv_object_times(object, field->name, &field->allowed, ((fovea_item *)base)->payload_count, at,
                               err);
    default:
        FV_TRY(fv_object_number(object, field->name, &field->allowed, &number, err));
        fv_field_store(field, field->parsed, base, number);
        return FOVEA_OK;
    }
}

/* `others` are the names that the object may have besides the table's. */
static fovea_status refuse_unknown(const fv_object *object, const fv_field *table, int item_type,
                                   const char *others, fovea_error *err)
{
    for (void *at = json_object_iter(object->json); at; at = json_object_iter_next(object->json, at)) {
        const char *name = json_object_iter_key(at);
        const fv_field *field = fv_field_find(table, name);
        if (field ? !fv_field_applies(field, item_type) : !others || fv_choice_index(others, name) < 0)
            return fv_fail(err, FOVEA_BAD_REQUEST, "unknown field \"%s%.80s\"", object->prefix, name);
    }
    return FOVEA_OK;
}

/* ---- Items ---- */

static bool has_raw_pixels(const fv_object *object, const fovea_item *item)
{
    for (const fv_field *field = fv_item_fields; field->name; field++) {
        if (field->pixel_layout && json_object_get(object->json, field->name))
            return true;
    }
    return item->type == FOVEA_ITEM_RAW;
}

static fovea_status read_item(json_t *json, size_t index, fovea_item *item, fovea_error *err)
{
    if (!json_is_object(json))
        return fv_fail(err, FOVEA_BAD_REQUEST, "items[%zu] must be an object, such as {\"type\":\"image\"}",
                       index);
    char prefix[32];
    snprintf(prefix, sizeof prefix, "items[%zu].", index);
    const fv_object object = {json, prefix};

    for (const fv_field *field = fv_item_fields; field->name; field++) {
        if (!fv_field_applies(field, item->type))
            continue;
        if (json_object_get(json, field->name))
            FV_TRY(read_field(&object, field, item, err));
        else if (field->required && (!field->pixel_layout || has_raw_pixels(&object, item)))
            return fv_object_missing(&object, field->name, err);
    }
    return refuse_unknown(&object, fv_item_fields, item->type, NULL, err);
}

/* `list` is null if each payload is an item. */
static fovea_status read_items(fv_wire_request *request, const json_t *list, fv_payload_list payloads,
                               size_t max_items, fovea_error *err)
{
    const size_t count = list ? json_array_size(list) : payloads.count;
    if (!count)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "%s needs at least one item, with its payload after the header",
                       request->op == FV_OP_PLAN ? "plan" : "embed");
    if (count > max_items)
        return fv_fail(err, FOVEA_TOO_LARGE, "%zu items exceed the limit of %zu in one request (max_items)",
                       count, max_items);
    fovea_item *items = calloc(count, sizeof *items);
    if (!items)
        return fv_fail_memory(err);
    request->embed.items = items;
    request->embed.item_count = count;

    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        items[i].payload_count = 1;
        if (list)
            FV_TRY(read_item(json_array_get(list, i), i, &items[i], err));
        if (next < payloads.count)
            items[i].payloads = &payloads.at[next];
        next += items[i].payload_count;
    }
    if (next != payloads.count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the items describe %zu payload(s), but %zu came", next,
                       payloads.count);
    return FOVEA_OK;
}

/* ---- The header ---- */

static fovea_status read_operation(const fv_object *header, fv_wire_request *request, fovea_error *err)
{
    const json_t *version = json_object_get(header->json, "v");
    json_t *id = json_object_get(header->json, "id"), *target = json_object_get(header->json, "target");
    request->id = json_is_string(id) ? id : NULL; /* first, so that every refusal can echo it */
    if (!version)
        return fv_object_missing(header, "v", err);
    if (json_number_value(version) != FV_WIRE_VERSION)
        return fv_object_refuse(header, "v", "1, the protocol version that this server speaks", err);
    if (id && !request->id)
        return fv_object_refuse(header, "id", "a string", err);
    if (json_object_get(header->json, "op"))
        FV_TRY(fv_object_choice(header, "op", FV_WIRE_OPS, 0, (int *)&request->op, err));

    if (target && !json_is_string(target))
        return fv_object_refuse(header, "target", "a string", err);
    if (target && request->op != FV_OP_CANCEL)
        return fv_object_refuse(header, "target", "left out unless op is \"cancel\"", err);
    if (!target && request->op == FV_OP_CANCEL)
        return fv_object_missing(header, "target", err);
    request->target = target;
    return FOVEA_OK;
}

fovea_status fv_wire_request_read(fv_wire_request *request, json_t *header, fv_payload_list payloads,
                                  size_t max_items, fovea_error *err)
{
    *request = (fv_wire_request){.header = header};
    if (!json_is_object(header))
        return fv_fail(err, FOVEA_BAD_REQUEST, "the header must be a JSON object, such as {\"v\":1}");
    const fv_object object = {header, ""};
    FV_TRY(read_operation(&object, request, err));
    for (const fv_field *field = fv_request_fields; field->name; field++) {
        if (json_object_get(header, field->name))
            FV_TRY(read_field(&object, field, request, err));
    }
    const json_t *items = json_object_get(header, "items");
    if (items && !json_is_array(items))
        return fv_object_refuse(&object, "items", "an array", err);
    FV_TRY(refuse_unknown(&object, fv_request_fields, 0, "v|id|op|target|items", err));

    if (request->op == FV_OP_EMBED || request->op == FV_OP_PLAN)
        return read_items(request, items, payloads, max_items, err);
    if (payloads.count || json_array_size(items))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s takes no items or payloads",
                       request->op == FV_OP_INFO ? "info" : "cancel");
    return FOVEA_OK;
}

static fovea_status load_header(const void *text, size_t bytes, json_t **header, fovea_error *err)
{
    if (!bytes)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the request has no header; the shortest is {\"v\":1}");
    if (bytes > FV_WIRE_MAX_HEADER_BYTES)
        return fv_fail(err, *(const char *)text == '{' ? FOVEA_TOO_LARGE : FOVEA_BAD_REQUEST,
                       "the first frame has %zu bytes, but must be a JSON header of at most %d", bytes,
                       FV_WIRE_MAX_HEADER_BYTES);

    /* Integers are read as reals, so that one too large for Jansson does not cost the request its id. */
    const size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    json_error_t why;
    *header = json_loadb(text, bytes, flags, &why);
    if (!*header)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the header is not valid JSON: %s, at byte %d", why.text,
                       why.position);
    return FOVEA_OK;
}

fovea_status fv_wire_request_parse(fv_wire_request *request, const void *text, size_t bytes,
                                   fv_payload_list payloads, size_t max_items, fovea_error *err)
{
    *request = (fv_wire_request){0};
    json_t *header;
    FV_TRY(load_header(text, bytes, &header, err));
    return fv_wire_request_read(request, header, payloads, max_items, err);
}

void fv_wire_request_free(fv_wire_request *request)
{
    json_decref(request->header);
    for (size_t i = 0; i < request->embed.item_count; i++) {
        free((void *)request->embed.items[i].timestamps);
        free((void *)request->embed.items[i].crops);
    }
    free((void *)request->embed.items);
    free((void *)request->embed.layers);
    *request = (fv_wire_request){0};
}
