#include "clients/cli/watch/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/choice.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* Cameras give their passwords many names, so it is the harmless parameters that are listed. */
#define HARMLESS_KEYS "camera|channel|fps|profile|resolution|stream|subtype|videocodec"

enum { HIDDEN = '*', SUFFIX_ROOM = 16 };

/* ---- Secrets. Each function reads `address`, and overwrites the same places in `copy`. ---- */

/* A password may hold any character, so all before the last '@' goes, even if that takes the host too. */
static void hide_login(const char *address, char *copy)
{
    const char *scheme_end = strstr(address, "://"), *at = strrchr(address, '@');
    const size_t first =
        scheme_end && scheme_end == strchr(address, ':') ? (size_t)(scheme_end + 3 - address) : 0;
    if (at && at > address + first)
        memset(copy + first, HIDDEN, (size_t)(at - address) - first);
}

static bool is_harmless(const char *field, size_t key_length, size_t length)
{
    char key[16];
    snprintf(key, sizeof key, "%.*s", (int)key_length, field);
    return fv_is_choice_in_any_case(HARMLESS_KEYS, key) &&
           key_length + 1 + strspn(field + key_length + 1, ALPHANUMERIC ".") == length;
}

/* Parameters stand in the query, and for some cameras in the path. */
static void hide_parameters(const char *address, char *copy)
{
    const char *field = strpbrk(address, "?=");
    if (!field)
        return;
    if (*field == '?')
        field++;
    else
        while (field > address && field[-1] != '/')
            field--;
    while (*field) {
        const size_t length = strcspn(field, "&"), key_length = strcspn(field, "=&");
        const size_t kept = key_length == length                     ? 0
                            : is_harmless(field, key_length, length) ? length
                                                                     : key_length + 1;
        memset(copy + (field - address) + kept, HIDDEN, length - kept);
        field += length + (field[length] == '&');
    }
}

/* ---- Names ---- */

/* Every run of hidden characters becomes three, so that not even a password's length shows. */
static char *name_from(const char *shown)
{
    char *name = malloc(3 * strlen(shown) + SUFFIX_ROOM), *end = name;
    if (!name)
        return NULL;
    for (const char *c = shown; *c; c++) {
        if (*c != HIDDEN)
            *end++ = *c;
        else if (c[1] != HIDDEN)
            end = stpcpy(end, "***");
    }
    *end = '\0';
    fv_sanitize_text(name);
    return name;
}

static fovea_status name_source(char *argument, fv_named_source *source, fovea_error *err)
{
    const size_t word = strspn(argument, ALPHANUMERIC "_-");
    const bool labelled = word && argument[word] == '=' && access(argument, F_OK) != 0;
    char *shown = labelled ? argument + word + 1 : argument;
    if (!(source->address = strdup(shown)))
        return fv_fail_memory(err);
    if (access(shown, F_OK) != 0) { /* a mistyped URL is taken for a path */
        hide_login(source->address, shown);
        hide_parameters(source->address, shown);
    }
    if ((source->name = name_from(argument)) && labelled)
        source->name[word] = '\0';
    return source->name ? FOVEA_OK : fv_fail_memory(err);
}

static void tell_apart(const fv_named_source *earlier, fv_named_source *source)
{
    char *end = strchr(source->name, '\0');
    int number = 1;
    for (const fv_named_source *other = earlier; other < source;) {
        if (strcmp(other++->name, source->name) == 0) {
            snprintf(end, SUFFIX_ROOM, "#%d", ++number);
            other = earlier;
        }
    }
}

fovea_status fv_name_sources(const fv_words *arguments, fv_named_sources *sources, fovea_error *err)
{
    *sources = (fv_named_sources){calloc((size_t)arguments->count, sizeof *sources->at), 0};
    if (!sources->at)
        return fv_fail_memory(err);
    for (int i = 0, from_input = 0; i < arguments->count; i++) {
        fv_named_source *source = &sources->at[sources->count++];
        FV_TRY(name_source((char *)arguments->at[i], source, err));
        if (!strcmp(source->address, "-") && from_input++)
            return fv_fail(err, FOVEA_BAD_REQUEST, "only one source can be -, the standard input");
        tell_apart(sources->at, source);
    }
    return FOVEA_OK;
}

void fv_named_sources_free(fv_named_sources *sources)
{
    for (int i = 0; i < sources->count; i++) {
        free(sources->at[i].name);
        free(sources->at[i].address);
    }
    free(sources->at);
}
