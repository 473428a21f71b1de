#include "pipeline/checkpoint/section.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/checkpoint/layout.h"

bool fv_file_exists(const char *folder, const char *file)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, file) < PATH_MAX && access(path, F_OK) == 0;
}

static json_t *load_object(const char *folder, const char *file, fovea_error *err)
{
    json_t *object;
    if (fv_read_json_in_folder(folder, file, &object, err) != FOVEA_OK || json_is_object(object))
        return object;
    fv_error_set(err, FOVEA_BAD_REQUEST, "%s: %s", file,
                 object ? "holds a list; expected a JSON object" : strerror(ENOENT));
    json_decref(object);
    return NULL;
}

fv_section fv_section_load(const char *folder, const char *file, fovea_error *err)
{
    json_t *object = err->status == FOVEA_OK ? load_object(folder, file, err) : NULL;
    return (fv_section){.object = object, .file = file, .err = err};
}

json_t *fv_section_get(const fv_section *s, const char *key)
{
    json_t *value = json_object_get(s->object, key);
    return json_is_null(value) ? NULL : value;
}

void fv_section_reject(const fv_section *s, const char *key, fovea_status status, const char *format, ...)
{
    if (s->err->status != FOVEA_OK)
        return;
    char expected[sizeof s->err->message];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(expected, sizeof expected, format, args);
    va_end(args);

    const json_t *value = fv_section_get(s, key);
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)) : NULL;
    fv_error_set(s->err, status, "%s: %s%s is %.80s; expected %s", s->file, s->path, key,
                 text ? text : "missing", expected);
    free(text);
}

fv_section fv_section_child(const fv_section *s, const char *key)
{
    fv_section child = {.object = fv_section_get(s, key), .file = s->file, .err = s->err};
    (void)snprintf(child.path, sizeof child.path, "%.31s%.31s.", s->path, key);
    if (child.object && !json_is_object(child.object)) {
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "an object");
        child.object = NULL;
    }
    return child;
}

bool fv_section_bool(const fv_section *s, const char *key, bool fallback)
{
    const json_t *value = fv_section_get(s, key);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (value)
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "true or false");
    return fallback;
}

void fv_section_forbid(const fv_section *s, const char *key)
{
    if (fv_section_bool(s, key, false))
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "false");
}

static bool is_integer_within(const json_t *value, int64_t low, int64_t high)
{
    return json_is_integer(value) && json_integer_value(value) >= low && json_integer_value(value) <= high;
}

int64_t fv_section_int64(const fv_section *s, const char *key, int64_t fallback, int64_t low, int64_t high)
{
    const json_t *value = fv_section_get(s, key);
    if (is_integer_within(value, low, high))
        return json_integer_value(value);
    if (value && low == high)
        fv_section_reject(s, key, FOVEA_UNSUPPORTED, "%lld", (long long)low);
    else if (value)
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "an integer from %lld to %lld", (long long)low,
                          (long long)high);
    return fallback;
}

int fv_section_int(const fv_section *s, const char *key, int fallback, int low, int high)
{
    return (int)fv_section_int64(s, key, fallback, low, high);
}

double fv_section_positive(const fv_section *s, const char *key, double fallback)
{
    const json_t *value = fv_section_get(s, key);
    if (json_number_value(value) > 0)
        return json_number_value(value);
    if (value)
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "a positive number");
    return fallback;
}

const char *fv_section_string(const fv_section *s, const char *key, const char *fallback)
{
    const json_t *value = fv_section_get(s, key);
    if (json_is_string(value))
        return json_string_value(value);
    if (value)
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "a string");
    return fallback;
}

int fv_section_side(const fv_section *s, const char *key, int fallback, int high)
{
    const json_t *list = fv_section_get(s, key);
    if (!json_is_array(list))
        return fv_section_int(s, key, fallback, 1, high);
    const json_t *first = json_array_get(list, 0);
    if (json_array_size(list) == 2 && is_integer_within(first, 1, high) &&
        json_equal(first, json_array_get(list, 1)))
        return (int)json_integer_value(first);
    fv_section_reject(s, key, FOVEA_UNSUPPORTED, "a square, with sides from 1 to %d", high);
    return fallback;
}

int fv_section_list(const fv_section *s, const char *key, int *values, int count, int room, int low, int high)
{
    const json_t *list = fv_section_get(s, key);
    const size_t length = json_array_size(list);
    bool valid = json_is_array(list) && length <= (size_t)room;
    for (size_t i = 0; valid && i < length; i++)
        valid = is_integer_within(json_array_get(list, i), low, high);
    if (list && !valid)
        fv_section_reject(s, key, FOVEA_BAD_REQUEST, "a list of at most %d integers from %d to %d", room, low,
                          high);
    for (size_t i = 0; valid && i < length; i++)
        values[i] = (int)json_integer_value(json_array_get(list, i));
    return valid ? (int)length : count;
}

void fv_section_channels(const fv_section *s, const char *key, float values[3])
{
    const json_t *all = fv_section_get(s, key);
    for (size_t c = 0; all && c < 3; c++) {
        const json_t *value = json_array_size(all) == 3 ? json_array_get(all, c) : all;
        if (json_is_number(value))
            values[c] = (float)json_number_value(value);
        else
            fv_section_reject(s, key, FOVEA_BAD_REQUEST, "a number, or a list of three");
    }
}
