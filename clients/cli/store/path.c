#include "clients/cli/store/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sodium.h>

#include "protocol/encode.h"

char *fv_path_join(fv_path_buffer *joined, const char *base, const char *path)
{
    char *text = joined->text, *const last = text + sizeof joined->text - 1;
    bool within_base = *path != '/';
    char *end = mempcpy(text, base, within_base && strcmp(base, "/") != 0 ? strnlen(base, PATH_MAX) : 0);
    for (size_t length; path += strspn(path, "/"), (length = strcspn(path, "/")) && end < last;
         path += length) {
        if (length == 1 && *path == '.')
            continue;
        if (within_base && length == 2 && !memcmp(path, "..", 2)) {
            while (end > text && *--end != '/') {
            }
            continue;
        }
        within_base = false;
        *end++ = '/';
        end = mempcpy(end, path, FV_MIN(length, (size_t)(last - end)));
    }
    if (end == text)
        *end++ = '/';
    *end = '\0';
    return text;
}

bool fv_path_climb(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || !slash[1] || !strcmp(slash, "/.."))
        return false;
    slash[slash == path] = '\0';
    return true;
}

bool fv_json_set_path(json_t *object, const char *name, const char *path)
{
    if (!json_object_set_new(object, name, json_string(path)))
        return true;
    char hex_name[32];
    snprintf(hex_name, sizeof hex_name, "%s_hex", name);
    const size_t room = 2 * strlen(path) + 1;
    char *hex = malloc(room);
    const bool set =
        hex && !json_object_set_new(object, name, fv_json_text(path)) &&
        !json_object_set_new(object, hex_name,
                             json_string(sodium_bin2hex(hex, room, (const uint8_t *)path, strlen(path))));
    free(hex);
    return set;
}

char *fv_json_get_path(const json_t *object, const char *name)
{
    char hex_name[32];
    snprintf(hex_name, sizeof hex_name, "%s_hex", name);
    const char *text = json_string_value(json_object_get(object, name));
    const char *hex = json_string_value(json_object_get(object, hex_name));
    if (!hex)
        return text ? strdup(text) : NULL;
    char *path = calloc(strlen(hex) / 2 + 1, 1);
    if (path && !sodium_hex2bin((uint8_t *)path, strlen(hex) / 2, hex, strlen(hex), NULL, NULL, NULL))
        return path;
    free(path);
    return NULL;
}
