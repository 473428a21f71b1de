#include "protocol/fields.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

json_t *fv_field(fv_fields *fields, const char *name)
{
    assert(fields->asked_count < FV_COUNT(fields->asked));
    fields->asked[fields->asked_count++] = name;
    return json_object_get(fields->object, name);
}

static const char *show(const json_t *value, char *text, size_t size)
{
    switch (json_typeof(value)) {
    case JSON_OBJECT: return "an object";
    case JSON_TRUE: return "true";
    case JSON_FALSE: return "false";
    case JSON_NULL: return "null";
    case JSON_ARRAY: snprintf(text, size, "an array of %zu", json_array_size(value)); return text;
    case JSON_STRING: snprintf(text, size, "\"%.80s\"", json_string_value(value)); return text;
    default: snprintf(text, size, "%.15g", json_number_value(value)); return text;
    }
}

void fv_field_refuse(fv_fields *fields, const char *name, const char *rule)
{
    char shown[96];
    const json_t *value = json_object_get(fields->object, name);
    if (fields->error.status == FOVEA_OK && value)
        fv_error_set(&fields->error, FOVEA_BAD_REQUEST, "%s%s must be %s, not %s", fields->prefix, name, rule,
                     show(value, shown, sizeof shown));
}

void fv_field_require(fv_fields *fields, const char *name)
{
    if (fields->error.status == FOVEA_OK && !json_object_get(fields->object, name))
        fv_error_set(&fields->error, FOVEA_BAD_REQUEST, "%s%s is missing", fields->prefix, name);
}

bool fv_field_bool(fv_fields *fields, const char *name)
{
    const json_t *value = fv_field(fields, name);
    if (!json_is_boolean(value))
        fv_field_refuse(fields, name, "true or false");
    return json_is_true(value);
}

int64_t fv_field_integer(fv_fields *fields, const char *name, int64_t low, int64_t high)
{
    const json_t *value = fv_field(fields, name);
    if (!value)
        return 0;
    const double number = fmin(json_number_value(value), (double)FV_FIELD_HUGE);
    if (json_is_number(value) && number == floor(number) && number >= (double)low && number <= (double)high)
        return (int64_t)number;

    char rule[80];
    if (high == FV_FIELD_HUGE)
        snprintf(rule, sizeof rule, "an integer of at least %" PRId64, low);
    else
        snprintf(rule, sizeof rule, "an integer from %" PRId64 " to %" PRId64, low, high);
    fv_field_refuse(fields, name, rule);
    return 0;
}

double fv_field_number(fv_fields *fields, const char *name)
{
    const json_t *value = fv_field(fields, name);
    if (json_is_number(value) && json_number_value(value) >= 0)
        return json_number_value(value);
    fv_field_refuse(fields, name, "a number of at least 0");
    return 0;
}

json_t *fv_field_string(fv_fields *fields, const char *name)
{
    json_t *value = fv_field(fields, name);
    if (json_is_string(value))
        return value;
    fv_field_refuse(fields, name, "a string");
    return NULL;
}

static const char *plain_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && *text && strlen(text) == json_string_length(value) ? text : NULL;
}

const char *fv_field_text(fv_fields *fields, const char *name)
{
    const char *text = plain_text(fv_field(fields, name));
    if (!text)
        fv_field_refuse(fields, name, "a string that is not empty and holds no NUL");
    return text;
}

int fv_field_choice(fv_fields *fields, const char *name, const char *const *names, size_t count)
{
    const json_t *value = fv_field(fields, name);
    if (!value)
        return 0;
    const char *text = plain_text(value);
    char rule[200] = "";
    for (size_t i = !names[0]; i < count; i++) {
        if (text && !strcmp(text, names[i]))
            return (int)i;
        const size_t used = strlen(rule);
        snprintf(rule + used, sizeof rule - used, "%s\"%s\"",
                 !used           ? ""
                 : i + 1 < count ? ", "
                                 : " or ",
                 names[i]);
    }
    fv_field_refuse(fields, name, rule);
    return 0;
}

static bool was_asked(const fv_fields *fields, const char *name)
{
    for (size_t i = 0; i < fields->asked_count; i++) {
        if (!strcmp(fields->asked[i], name))
            return true;
    }
    return false;
}

fovea_status fv_fields_end(fv_fields *fields, fovea_error *err)
{
    if (fields->error.status != FOVEA_OK)
        return fv_fail(err, fields->error.status, "%s", fields->error.message);
    for (void *at = json_object_iter(fields->object); at; at = json_object_iter_next(fields->object, at)) {
        const char *name = json_object_iter_key(at);
        if (!was_asked(fields, name))
            return fv_fail(err, FOVEA_BAD_REQUEST, "unknown field \"%s%.80s\"", fields->prefix, name);
    }
    return FOVEA_OK;
}
