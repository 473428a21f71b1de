#include "config/flags.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const fv_flag *find(const fv_flag_group *groups, const char *name, size_t length)
{
    for (const fv_flag_group *group = groups; group->flags; group++)
        for (const fv_flag *flag = group->flags; flag->name; flag++)
            if (strlen(flag->name) == length && !strncmp(flag->name, name, length))
                return flag;
    return NULL;
}

static fovea_status append(fv_words *words, const char *word, fovea_error *err)
{
    const char **grown = reallocarray(words->at, (size_t)words->count + 1, sizeof *grown);
    if (!grown)
        return fv_fail_memory(err);
    words->at = grown;
    words->at[words->count++] = word;
    return FOVEA_OK;
}

void fv_words_free(fv_words *words)
{
    free(words->at);
    *words = (fv_words){0};
}

fovea_status fv_flag_integer(const char *flag, const char *text, int64_t least, int64_t most, int64_t *value,
                             fovea_error *err)
{
    char *end;
    errno = 0;
    const long long parsed = strtoll(text, &end, 10);
    if (errno || end == text || *end || parsed < least || parsed > most)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "--%s is \"%s\": expected a whole number from %" PRId64 " to %" PRId64, flag, text,
                       least, most);
    *value = parsed;
    return FOVEA_OK;
}

fovea_status fv_flag_size(const char *flag, const char *text, int most, int *width, int *height,
                          fovea_error *err)
{
    char *end;
    const long across = strtol(text, &end, 10);
    const long down = *end == 'x' && isdigit((unsigned char)end[1]) ? strtol(end + 1, &end, 10) : 0;
    if (*end || across < 1 || down < 1 || across > most || down > most)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--%s is \"%s\": expected WIDTHxHEIGHT, each from 1 to %d",
                       flag, text, most);
    *width = (int)across;
    *height = (int)down;
    return FOVEA_OK;
}

int fv_choice_index(const char *choices, const char *word)
{
    for (int index = 0;; index++) {
        const size_t length = strcspn(choices, "|");
        if (length == strlen(word) && !strncmp(choices, word, length))
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

static fovea_status assign(const fv_flag *flag, const char *text, fovea_error *err)
{
    if (strchr(flag->value, '|') && fv_choice_index(flag->value, text) < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--%s is \"%s\": expected %s", flag->name, text, flag->value);
    if (flag->list)
        return append(flag->list, text, err);
    if (flag->integer)
        return fv_flag_integer(flag->name, text, flag->least, flag->most, flag->integer, err);
    if (flag->text) {
        *flag->text = text;
        return FOVEA_OK;
    }
    char *end;
    const double number = *flag->real = strtod(text, &end);
    if (*end || !((number > 0 || (number == 0 && flag->or_zero)) && number <= (double)flag->most))
        return fv_fail(err, FOVEA_BAD_REQUEST, "--%s is \"%s\": expected a number %s 0, up to %" PRId64,
                       flag->name, text, flag->or_zero ? "from" : "above", flag->most);
    return FOVEA_OK;
}

/* Reads the flag at argv[*at], and leaves *at on the last argument that it used. */
static fovea_status parse_flag(int argc, char **argv, int *at, const fv_flag_group *groups, fovea_error *err)
{
    char *word = argv[*at], *equals = strchrnul(word, '=');
    const fv_flag *flag = word[1] == '-' ? find(groups, word + 2, (size_t)(equals - word - 2)) : NULL;
    if (!flag)
        return fv_fail(err, FOVEA_BAD_REQUEST, "unknown option %.*s: see fovea %s --help",
                       (int)(equals - word), word, argv[0]);
    if (flag->on) {
        *flag->on = true;
        return *equals ? fv_fail(err, FOVEA_BAD_REQUEST, "--%s takes no value", flag->name) : FOVEA_OK;
    }
    char *value = *equals ? equals + 1 : ++*at < argc ? argv[*at] : NULL;
    if (!value || !*value)
        return fv_fail(err, FOVEA_BAD_REQUEST, "--%s needs a value: %s", flag->name, flag->value);
    return assign(flag, value, err);
}

fovea_status fv_flags_parse(int argc, char **argv, const fv_flag_group *groups, fv_words *operands,
                            fovea_error *err)
{
    bool flags_ended = false;
    for (int i = 1; i < argc; i++) {
        char *word = argv[i];
        if (flags_ended || word[0] != '-' || !word[1]) {
            if (!operands)
                return fv_fail(err, FOVEA_BAD_REQUEST, "unexpected argument \"%s\": see fovea %s --help",
                               word, argv[0]);
            FV_TRY(append(operands, word, err));
        } else if (!strcmp(word, "--")) {
            flags_ended = true;
        } else {
            FV_TRY(parse_flag(argc, argv, &i, groups, err));
        }
    }
    return FOVEA_OK;
}

void fv_flags_free(const fv_flag_group *groups)
{
    for (const fv_flag_group *group = groups; group->flags; group++)
        for (const fv_flag *flag = group->flags; flag->name; flag++)
            if (flag->list)
                fv_words_free(flag->list);
}
