#include "config/flags.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"
#include "config/text.h"

fovea_status fv_words_append(fv_words *words, const char *word, fovea_error *err)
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

const char *fv_flag_shown(const char *name, char shown[FV_FLAG_NAME_SIZE])
{
    snprintf(shown, FV_FLAG_NAME_SIZE, "%s", name);
    for (char *underscore = shown; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return shown;
}

fovea_status fv_blame_flag(const char *name, fovea_status status, fovea_error *err)
{
    char shown[FV_FLAG_NAME_SIZE];
    return status == FOVEA_OK ? status
                              : fv_fail(err, status, "--%s: %s", fv_flag_shown(name, shown), err->message);
}

/* ---- Finding a flag ---- */

static bool flag_at(const fv_flag_group *group, size_t row, fv_flag *flag)
{
    *flag = group->table ? group->table[row] : (fv_flag){0};
    return group->table ? flag->name != NULL : group->make(row, group->user, flag);
}

bool fv_flag_next(fv_flag_cursor *cursor)
{
    while (cursor->group->heading) {
        if (!flag_at(cursor->group, cursor->next_row++, &cursor->flag))
            *cursor = (fv_flag_cursor){.group = cursor->group + 1};
        else if (cursor->flag.name)
            return true;
    }
    return false;
}

/* Finds the flag that a word such as --name or --name=VALUE starts with. */
static bool find(const fv_flag_group *groups, const char *word, fv_flag *flag)
{
    if (strncmp(word, "--", 2) != 0)
        return false;
    for (fv_flag_cursor at = {.group = groups}; fv_flag_next(&at);) {
        if (fv_is_spelt(at.flag.name, word + 2, strcspn(word + 2, "="))) {
            *flag = at.flag;
            return true;
        }
    }
    return false;
}

/* ---- Taking its value ---- */

static fovea_status check_choice(const char *choices, char *text, fovea_error *err)
{
    if (!fv_is_choice_in_any_case(choices, text))
        return fv_expected(choices, text, err);
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
    return FOVEA_OK;
}

static fovea_status store(const fv_flag *flag, char *text, fovea_error *err)
{
    if (flag->form && strchr(flag->form, '|') && !flag->unchecked)
        FV_TRY(check_choice(flag->form, text, err));
    if (flag->take)
        return flag->take(flag, text, err);
    if (flag->on)
        return fv_read_switch(text, flag->on, err);
    if (flag->list)
        return fv_words_append(flag->list, text, err);
    if (flag->text) {
        *flag->text = text;
        return FOVEA_OK;
    }
    double number;
    FV_TRY(fv_read_number(text, &flag->allowed, &number, err));
    if (flag->integer)
        *flag->integer = (int64_t)number;
    else
        *flag->real = number;
    return FOVEA_OK;
}

/* Reads the flag at argv[*at], and leaves *at on the last argument that it used. */
static fovea_status parse_flag(int argc, char **argv, int *at, const fv_flag_group *groups, fovea_error *err)
{
    static char bare_switch[] = "true";
    char *word = argv[*at], *equals = strchrnul(word, '='), *text = NULL;
    const int typed = (int)(equals - word);
    fv_flag flag, following;
    if (!find(groups, word, &flag))
        return fv_fail(err, FOVEA_BAD_REQUEST, "unknown option %.*s: see fovea %s --help", typed, word,
                       argv[0]);

    if (*equals)
        text = equals + 1;
    else if (!flag.form)
        text = bare_switch;
    else if (*at + 1 < argc && !find(groups, argv[*at + 1], &following))
        text = argv[++*at];
    if (!text || (!*text && !flag.unchecked))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%.*s needs a value: %s", typed, word,
                       flag.form ? flag.form : "true|false");
    return fv_blame_flag(flag.name, store(&flag, text, err), err);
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
            FV_TRY(fv_words_append(operands, word, err));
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
    for (fv_flag_cursor at = {.group = groups}; fv_flag_next(&at);) {
        if (at.flag.list)
            fv_words_free(at.flag.list);
    }
}
