/* Text to values, as people write them. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/settings.h"

static const char digits[] = "0123456789";

static fovea_status expected(const char *what, const char *text, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_REQUEST, "expected %s, not \"%.120s\"", what, text);
}

/* Whether `word` is one of `words`, which are separated by '|'. */
static bool is_one_of(const char *word, const char *words)
{
    for (const char *at = words;; at++) {
        const size_t length = strcspn(at, "|");
        if (length == strlen(word) && !strncasecmp(at, word, length))
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

static bool is_number_up_to(const char *text, long most)
{
    return *text && !text[strspn(text, digits)] && strtol(text, NULL, 10) <= most;
}

/* ---- Numbers ---- */

typedef struct unit {
    const char *names;
    double scale;
} unit;

typedef struct quantity {
    const char *examples, *base_unit;
    unit units[10];
} quantity;

/* A bare K, M or G means 1,000 to some tools and 1,024 to others, so it is refused. */
static const quantity quantities[] = {
    [FV_OPTION_COUNT] = {"a whole number such as 16384", "", {{"", 1}}},
    [FV_OPTION_PIXELS] = {"pixels such as 1048576, 1280x720 or 2MP", " pixels", {{"|px", 1}, {"MP", 1e6}}},
    [FV_OPTION_BYTES] = {"a size such as 512MB or 2GiB",
                         " bytes",
                         {{"|B|bytes", 1},
                          {"kB", 1e3},
                          {"MB", 1e6},
                          {"GB", 1e9},
                          {"TB", 1e12},
                          {"KiB|Ki", 0x1p10},
                          {"MiB|Mi", 0x1p20},
                          {"GiB|Gi", 0x1p30},
                          {"TiB|Ti", 0x1p40}}},
    [FV_OPTION_DURATION] = {"a time such as 250ms, 2s or 1min",
                            " ms",
                            {{"|ms", 1}, {"us", 1e-3}, {"s|sec", 1e3}, {"m|min", 60e3}, {"h", 3600e3}}},
};

/* Reads a decimal number, which may have '_' between its digits, and the blanks after it. */
static bool read_number(const char **text, double *number)
{
    char plain[40], *end;
    size_t length = 0;
    const char *at = *text;
    for (; *at && strchr("0123456789_.+-eE", *at) && length + 1 < sizeof plain; at++) {
        if (*at != '_')
            plain[length++] = *at;
    }
    plain[length] = '\0';
    *number = strtod(plain, &end);
    *text = at + strspn(at, " \t");
    return length && !*end;
}

static bool read_quantity(fv_option_kind kind, const char *text, double *value)
{
    if (!read_number(&text, value))
        return false;
    if (kind == FV_OPTION_PIXELS && (*text == 'x' || *text == 'X')) {
        double height;
        text += 1 + strspn(text + 1, " \t");
        if (!read_number(&text, &height) || *text || height < 0)
            return false;
        *value *= height;
        return true;
    }
    for (const unit *u = quantities[kind].units; u->names; u++) {
        if (is_one_of(text, u->names)) {
            const bool whole = kind == FV_OPTION_DURATION || u->scale > 1 || *value == floor(*value);
            *value *= u->scale;
            return whole;
        }
    }
    return false;
}

/* "4.096" is a whole number in much of Europe, and "010" is eight in YAML 1.1. */
static bool is_ambiguous(const char *text)
{
    const char *point = text + strspn(text, digits);
    const bool grouped = *point == '.' && strspn(point + 1, digits) == 3 && !point[4] && *text != '0';
    return grouped || (text[0] == '0' && isdigit((unsigned char)text[1]));
}

static fovea_status set_number(void *field, const fv_option *option, const char *text, fovea_error *err)
{
    const quantity *kind = &quantities[option->kind];
    double value = 0;
    if (text && !(is_one_of(text, "auto") && !option->initial)) {
        if (is_ambiguous(text))
            return fv_fail(err, FOVEA_BAD_REQUEST,
                           "\"%.120s\" is ambiguous: write it without leading zeros or thousands separators",
                           text);
        if (!read_quantity(option->kind, text, &value))
            return expected(kind->examples, text, err);
        if (!(value >= option->low && value <= option->high))
            return fv_fail(err, FOVEA_BAD_REQUEST, "expected %.0f to %.0f%s, not \"%.120s\"", option->low,
                           option->high, kind->base_unit, text);
    }
    if (option->kind == FV_OPTION_DURATION)
        *(double *)field = value;
    else
        *(int64_t *)field = llround(value);
    return FOVEA_OK;
}

static fovea_status set_switch(bool *field, const char *text, fovea_error *err)
{
    const bool on = text && is_one_of(text, "true|yes|on|y|1");
    if (text && !on && !is_one_of(text, "false|no|off|n|0"))
        return expected("true or false", text, err);
    *field = on;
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

static bool is_device(const char *text)
{
    return is_one_of(text, "auto|cpu|cuda") ||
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
    return expected("tcp://HOST:PORT or ipc://PATH", text, err);
}

static fovea_status read_text(const fv_option *option, const char *text, char **value, fovea_error *err)
{
    switch (option->kind) {
    case FV_OPTION_LIST: return (*value = strdup(text)) ? FOVEA_OK : fv_fail_memory(err);
    case FV_OPTION_PATH: return fv_expand_path("", text, value, err);
    case FV_OPTION_ENDPOINT: return read_endpoint(text, value, err);
    case FV_OPTION_ADDRESS:
        return is_address(text) ? copy_lower_case(text, value, err) : expected(option->form, text, err);
    case FV_OPTION_DEVICE:
        return is_device(text) ? copy_lower_case(text, value, err) : expected(option->form, text, err);
    case FV_OPTION_CHOICE:
        if (is_one_of(text, option->form))
            return copy_lower_case(text, value, err);
        return is_one_of(text, "auto") && !option->initial ? FOVEA_OK : expected(option->form, text, err);
    default: return is_one_of(text, "auto") ? FOVEA_OK : copy_lower_case(text, value, err);
    }
}

static fovea_status set_text(char **field, const fv_option *option, const char *text, fovea_error *err)
{
    char *value = NULL;
    if (text)
        FV_TRY(read_text(option, text, &value, err));
    free(*field);
    *field = value;
    return FOVEA_OK;
}

/* ---- Any value ---- */

/* Also drops no-break spaces, which come with text pasted from web pages. */
static char *trim(char *text)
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

static fovea_status set_value(void *field, const fv_option *option, const char *text, fovea_error *err)
{
    if (option->kind == FV_OPTION_SWITCH)
        return set_switch(field, text, err);
    if (option->kind < FV_OPTION_WORD)
        return set_number(field, option, text, err);
    return set_text(field, option, text, err);
}

fovea_status fv_option_set(fv_config *config, const fv_option *option, const char *text, fovea_error *err)
{
    char *copy = strdup(text ? text : "");
    if (!copy)
        return fv_fail_memory(err);
    const char *value = trim(copy);
    fovea_error why;
    const fovea_status status =
        set_value(fv_option_field(config, option), option, *value ? value : option->initial, &why);
    free(copy);
    return status == FOVEA_OK ? status : fv_fail(err, status, "%s: %s", option->key, why.message);
}
