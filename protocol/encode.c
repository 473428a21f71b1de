#include "protocol/encode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "protocol/fields.h"
#include "protocol/wire.h"

/* Jansson's setters take over a value even on failure, and fail on a null one. So a chain of them needs one
 * check of each result, and leaks nothing. */

/* A whole number is written as an integer, which is how an index's header has to compare. */
static json_t *encode_number(double value)
{
    return value == floor(value) && fabs(value) <= FV_UNBOUNDED ? json_integer((json_int_t)value)
                                                                : json_real(value);
}

json_t *fv_json_append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *encode_times(const double *times, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = fv_json_append(list, json_real(times[i]));
    return list;
}

static json_t *encode_integers(const int *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = fv_json_append(list, json_integer(values[i]));
    return list;
}

static json_t *encode_list(fv_integer_list list, size_t columns)
{
    if (!list.values)
        return NULL;
    if (columns == 1)
        return encode_integers(list.values, list.count);
    json_t *entries = json_array();
    for (size_t i = 0; i < list.count; i++)
        entries = fv_json_append(entries, encode_integers(list.values + i * columns, columns));
    return entries;
}

static json_t *encode_value(const fv_field *field, const void *base)
{
    const void *at = fv_member_at(field->sent, base);
    switch (field->kind) {
    case FV_FIELD_SWITCH: return json_true();
    case FV_FIELD_NUMBER: return encode_number(fv_field_load(field, field->sent, base));
    case FV_FIELD_SIZE: return encode_integers(at, 2);
    case FV_FIELD_LIST: return encode_list(fv_list_load(field->sent, base), field->columns);
    case FV_FIELD_TIMES:
        return encode_times(*(const double *const *)at, ((const fovea_query_item *)base)->count);
    default: return json_string(*(const char *const *)at);
    }
}

static bool add_fields(json_t *object, const fv_field *table, const void *base, bool steering)
{
    for (const fv_field *field = table; field->name; field++) {
        if (fv_field_is_sent(field, base) && (steering || !field->steers) &&
            json_object_set_new(object, field->name, encode_value(field, base)))
            return false;
    }
    return true;
}

static bool add_items(json_t *header, const fovea_query *query)
{
    json_t *list = json_array();
    bool added = !json_object_set_new(header, "items", list);
    for (size_t i = 0; added && i < query->item_count; i++) {
        json_t *object = json_object();
        added = !json_array_append_new(list, object) &&
                add_fields(object, fv_item_fields, &query->items[i], true);
    }
    return added;
}

fovea_status fv_encode_query(const fovea_query *query, const char *id, json_t **header, fovea_error *err)
{
    *header = json_pack("{si ss* ss*}", "v", FV_WIRE_VERSION, "id", id, "op", query->plan ? "plan" : NULL);
    if (!*header)
        return fv_fail_memory(err);
    if (add_fields(*header, fv_request_fields, query, true) && (!query->items || add_items(*header, query)) &&
        query->deadline_ms >= 0)
        return FOVEA_OK;
    json_decref(*header);
    *header = NULL;
    return fv_fail(err, FOVEA_BAD_REQUEST,
                   "the request's strings must be UTF-8, its numbers finite, and its deadline ahead");
}

json_t *fv_encode_options(const fovea_query *query, const fovea_query_item *item)
{
    json_t *object = json_object();
    if (add_fields(object, fv_request_fields, query, false) &&
        add_fields(object, fv_item_fields, item, false))
        return object;
    json_decref(object);
    return NULL;
}

json_t *fv_json_text(const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        return NULL;
    fv_sanitize_text(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *fv_encode_choice(const char *choices, int index)
{
    int length = 0;
    const char *word = fv_choice_at(choices, index, &length);
    return json_stringn(word, (size_t)length);
}

json_t *fv_encode_labels(const char *const *labels, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = fv_json_append(list, json_string(labels[i]));
    return list;
}

json_t *fv_encode_features(void)
{
    json_t *features = json_pack("[ssss]", "image", "video", "raw", "frames");
    bool failed = false;
    for (const fv_field *field = fv_request_fields; field->name; field++)
        failed |= field->feature && json_array_append_new(features, json_string(field->name));
    for (const fv_field *field = fv_item_fields; field->name; field++)
        failed |= field->feature && json_array_append_new(features, json_string(field->name));
    json_t *others = json_pack("[ssss]", "cancel", "int8", "fp8", "binary");
    failed |= json_array_extend(features, others) != 0;
    json_decref(others);
    if (!failed)
        return features;
    json_decref(features);
    return NULL;
}
