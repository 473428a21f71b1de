#include "config/values.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/choice.h"
#include "config/text.h"

/* ---- Numbers ---- */

static fovea_status set_number(void *field, const fv_setting *setting, const char *text, fovea_error *err)
{
    double value = 0;
    if (text && (setting->initial || strcasecmp(text, "auto") != 0)) {
        FV_TRY(fv_refuse_ambiguous(text, err)); /* in any source, since a setting may move between them */
        FV_TRY(fv_read_number(text, &setting->allowed, &value, err));
    }
    if (fv_is_whole(setting->allowed.quantity))
        *(int64_t *)field = (int64_t)value;
    else
        *(double *)field = value;
    return FOVEA_OK;
}

/* ---- Text ---- */

fovea_status fv_expand_path(const char *prefix, const char *path, char **expanded, fovea_error *err)
{
    const bool at_home = path[0] == '~' && (!path[1] || path[1] == '/');
    const char *home = at_home ? getenv("HOME") : "";
    if (!home)
        return fv_fail(err, FOVEA_BAD_REQUEST, "\"%.120s\" starts with ~, but HOME is not set", path);
    if (asprintf(expanded, "%s%s%s", prefix, home, path + at_home) < 0)
        return fv_fail_memory(err);
    return FOVEA_OK;
}

static fovea_status copy_lower_case(const char *text, char **copy, fovea_error *err)
{
    *copy = strdup(text);
    if (!*copy)
        return fv_fail_memory(err);
    for (char *c = *copy; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return FOVEA_OK;
}

static bool is_number_up_to(const char *text, long most)
{
    return *text && !text[strspn(text, "0123456789")] && strtol(text, NULL, 10) <= most;
}

static bool is_device(const char *text)
{
    return fv_is_choice_in_any_case("auto|cpu|cuda", text) ||
           (!strncasecmp(text, "cuda:", 5) && is_number_up_to(text + 5, 255));
}

static bool is_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    return colon && colon > text && !strpbrk(text, "/; \t") &&
           (!strcmp(colon + 1, "*") || is_number_up_to(colon + 1, 65535));
}

static fovea_status read_endpoint(const char *text, char **value, fovea_error *err)
{
    if (!strncasecmp(text, "ipc://", 6) && text[6])
        return fv_expand_path("ipc://", text + 6, value, err);
    if (!strncasecmp(text, "tcp://", 6) && is_address(text + 6))
        return fv_expand_path("tcp://", text + 6, value, err);
    return fv_expected("tcp://HOST:PORT or ipc://PATH", text, err);
}

static fovea_status read_text(const fv_setting *setting, const char *text, char **value, fovea_error *err)
{
    switch (setting->kind) {
    case FV_SETTING_LIST: return (*value = strdup(text)) ? FOVEA_OK : fv_fail_memory(err);
    case FV_SETTING_PATH: return fv_expand_path("", text, value, err);
    case FV_SETTING_ENDPOINT: return read_endpoint(text, value, err);
    case FV_SETTING_ADDRESS:
        return is_address(text) ? copy_lower_case(text, value, err) : fv_expected(setting->form, text, err);
    case FV_SETTING_DEVICE:
        return is_device(text) ? copy_lower_case(text, value, err) : fv_expected(setting->form, text, err);
    case FV_SETTING_CHOICE:
        if (fv_is_choice_in_any_case(setting->form, text))
            return copy_lower_case(text, value, err);
        return fv_is_choice_in_any_case("auto", text) && !setting->initial
                   ? FOVEA_OK
                   : fv_expected(setting->form, text, err);
    default: return fv_is_choice_in_any_case("auto", text) ? FOVEA_OK : copy_lower_case(text, value, err);
    }
}

static fovea_status set_text(char **field, const fv_setting *setting, const char *text, fovea_error *err)
{
    char *value = NULL;
    if (text)
        FV_TRY(read_text(setting, text, &value, err));
    free(*field);
    *field = value;
    return FOVEA_OK;
}

/* ---- Any value ---- */

char *fv_trim(char *text)
{
    static const char no_break[] = "\xc2\xa0";
    while (isspace((unsigned char)*text) || !strncmp(text, no_break, 2))
        text += *text == no_break[0] ? 2 : 1;
    char *end = text + strlen(text);
    while (end > text &&
           (isspace((unsigned char)end[-1]) || (end > text + 1 && !memcmp(end - 2, no_break, 2))))
        end -= end[-1] == no_break[1] ? 2 : 1;
    *end = '\0';
    return text;
}

static fovea_status set_value(void *field, const fv_setting *setting, const char *text, fovea_error *err)
{
    switch (setting->kind) {
    case FV_SETTING_SWITCH: return fv_read_switch(text, field, err);
    case FV_SETTING_NUMBER: return set_number(field, setting, text, err);
    default: return set_text(field, setting, text, err);
    }
}

fovea_status fv_setting_set(fv_config *config, const fv_setting *setting, const char *text, fovea_error *err)
{
    char *copy = strdup(text ? text : "");
    if (!copy)
        return fv_fail_memory(err);
    const char *value = fv_trim(copy);
    const fovea_status status =
        set_value(fv_setting_field(config, setting), setting, *value ? value : setting->initial, err);
    free(copy);
    return status;
}

fovea_status fv_setting_set_by_key(fv_config *config, const fv_setting *setting, const char *text,
                                   fovea_error *err)
{
    const fovea_status status = fv_setting_set(config, setting, text, err);
    return status == FOVEA_OK ? status : fv_fail(err, status, "%s: %s", setting->key, err->message);
}
