#include "protocol/values.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"

enum { RULE_SIZE = 200, SHOWN_SIZE = 96 };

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

fovea_status fv_object_refuse(const fv_object *object, const char *name, const char *rule, fovea_error *err)
{
    char shown[SHOWN_SIZE];
    return fv_fail(err, FOVEA_BAD_REQUEST, "%s%s must be %s, not %s", object->prefix, name, rule,
                   show(json_object_get(object->json, name), shown, sizeof shown));
}

fovea_status fv_object_missing(const fv_object *object, const char *name, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_REQUEST, "%s%s is missing", object->prefix, name);
}

fovea_status fv_object_switch(const fv_object *object, const char *name, bool *value, fovea_error *err)
{
    const json_t *json = json_object_get(object->json, name);
    *value = json_is_true(json);
    return json_is_boolean(json) ? FOVEA_OK : fv_object_refuse(object, name, "true or false", err);
}

fovea_status fv_object_number(const fv_object *object, const char *name, const fv_interval *allowed,
                              double *value, fovea_error *err)
{
    const json_t *json = json_object_get(object->json, name);
    const bool whole = fv_is_whole(allowed->quantity);
    *value = fmin(json_number_value(json), FV_UNBOUNDED);
    if (json_is_number(json) && fv_is_within(allowed, *value) && (!whole || *value == floor(*value)))
        return FOVEA_OK;

    char rule[RULE_SIZE];
    const char *noun = whole ? "an integer" : "a number";
    if (allowed->high == FV_UNBOUNDED)
        snprintf(rule, sizeof rule, "%s %s %.15g", noun, allowed->above_low ? "above" : "of at least",
                 allowed->low);
    else
        snprintf(rule, sizeof rule, "%s %s %.15g %s %.15g", noun, allowed->above_low ? "above" : "from",
                 allowed->low, allowed->above_low ? "and at most" : "to", allowed->high);
    return fv_object_refuse(object, name, rule, err);
}

static const char *plain_text(const json_t *json)
{
    const char *text = json_string_value(json);
    return text && *text && strlen(text) == json_string_length(json) ? text : NULL;
}

fovea_status fv_object_text(const fv_object *object, const char *name, size_t longest, const char **value,
                            fovea_error *err)
{
    *value = plain_text(json_object_get(object->json, name));
    if (!*value)
        return fv_object_refuse(object, name, "a string that is not empty and holds no NUL", err);
    if (!longest || strlen(*value) <= longest)
        return FOVEA_OK;
    char rule[RULE_SIZE];
    snprintf(rule, sizeof rule, "a string of at most %zu bytes", longest);
    return fv_object_refuse(object, name, rule, err);
}

fovea_status fv_object_choice(const fv_object *object, const char *name, const char *choices, int first,
                              int *value, fovea_error *err)
{
    const char *text = plain_text(json_object_get(object->json, name));
    const int index = text ? fv_choice_index(choices, text) : -1;
    if (index >= 0) {
        *value = first + index;
        return FOVEA_OK;
    }
    char rule[RULE_SIZE] = "";
    const char *word;
    for (int i = 0, length; (word = fv_choice_at(choices, i, &length)); i++) {
        const size_t used = strlen(rule);
        const char *between = word[length] ? ", " : " or ";
        snprintf(rule + used, sizeof rule - used, "%s\"%.*s\"", i ? between : "", length, word);
    }
    return fv_object_refuse(object, name, rule, err);
}

/* Reads an array of exactly `count` integers. `shown` is its name in messages, and `rule` says what it is. */
static fovea_status read_integers(const json_t *array, const char *shown, const char *rule,
                                  const fv_interval *allowed, size_t count, int *values, fovea_error *err)
{
    char text[SHOWN_SIZE];
    if (json_array_size(array) != count)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s must be %s, not %s", shown, rule,
                       show(array, text, sizeof text));
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(array, i);
        const double value = json_number_value(entry);
        if (!json_is_number(entry) || !fv_is_within(allowed, value) || value != floor(value))
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s[%zu] must be an integer from %.15g to %.15g, not %s",
                           shown, i, allowed->low, allowed->high, show(entry, text, sizeof text));
        values[i] = (int)value;
    }
    return FOVEA_OK;
}

fovea_status fv_object_size(const fv_object *object, const char *name, const fv_interval *allowed,
                            int size[2], fovea_error *err)
{
    return read_integers(json_object_get(object->json, name), name, "[width, height]", allowed, 2, size, err);
}

fovea_status fv_object_list(const fv_object *object, const char *name, const fv_interval *allowed,
                            size_t columns, size_t most, int **values, fovea_error *err)
{
    const json_t *list = json_object_get(object->json, name);
    const size_t count = json_array_size(list);
    char rule[RULE_SIZE], shown[SHOWN_SIZE];
    snprintf(rule, sizeof rule, "an array of 1 to %zu %s", most, columns == 1 ? "integers" : "arrays");
    if (!count || count > most)
        return fv_object_refuse(object, name, rule, err);
    if (!(*values = calloc(count * columns, sizeof **values)))
        return fv_fail_memory(err);
    snprintf(shown, sizeof shown, "%s%s", object->prefix, name);
    if (columns == 1)
        return read_integers(list, shown, rule, allowed, count, *values, err);

    snprintf(rule, sizeof rule, "an array of %zu integers", columns);
    for (size_t i = 0; i < count; i++) {
        snprintf(shown, sizeof shown, "%s%s[%zu]", object->prefix, name, i);
        FV_TRY(read_integers(json_array_get(list, i), shown, rule, allowed, columns, *values + i * columns,
                             err));
    }
    return FOVEA_OK;
}

fovea_status fv_object_times(const fv_object *object, const char *name, const fv_interval *allowed,
                             size_t count, const double **times, fovea_error *err)
{
    const json_t *list = json_object_get(object->json, name);
    bool valid = count && json_array_size(list) == count;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *time = json_array_get(list, i);
        valid = json_is_number(time) && fv_is_within(allowed, json_number_value(time));
    }
    if (!valid) {
        char rule[RULE_SIZE];
        snprintf(rule, sizeof rule, "an array of seconds from %g to %g, one for each frame", allowed->low,
                 allowed->high);
        return fv_object_refuse(object, name, rule, err);
    }
    double *copy = malloc(count * sizeof *copy);
    if (!copy)
        return fv_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        copy[i] = json_number_value(json_array_get(list, i));
    *times = copy;
    return FOVEA_OK;
}
