/* The order of the sources, the environment, the command line and its help. */
#include "config/config.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "config/settings.h"

static fovea_status read_environment(fv_config *config, fovea_error *err)
{
    static const char prefix[] = "FOVEA_";
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (strncmp(*entry, prefix, strlen(prefix)) != 0 || !equals || !equals[1])
            continue;
        char key[64];
        const char *start = *entry + strlen(prefix);
        snprintf(key, sizeof key, "%.*s", (int)(equals - start), start);

        /* Other variables have this prefix too (Kubernetes adds several), so an unknown one is no error. */
        const fv_option *option = fv_option_find(key, strlen(key));
        fovea_error why;
        if (option && fv_option_set(config, option, equals + 1, &why) != FOVEA_OK)
            return fv_fail(err, why.status, "%s%s: %s", prefix, key, why.message);
        if (!option && fv_config_suggest(key))
            fv_log(FV_LOG_WARNING, "%s%s is not a setting; did you mean %s?", prefix, key,
                   fv_config_suggest(key));
    }
    return FOVEA_OK;
}

/* ---- Flags ---- */

typedef struct flag {
    enum { FLAG_FOREIGN, FLAG_CONFIG, FLAG_SET, FLAG_OPTION } kind;
    const fv_option *option;
    const char *value; /* null if it is missing */
    int words;         /* of the command line */
} flag;

static bool is_named(const char *name, size_t length, const char *word)
{
    return length == strlen(word) && !strncmp(name, word, length);
}

/* Reads --name, --name=value or --name value from the first of `count` words. */
static flag read_flag(fv_config_scope scope, char **words, int count)
{
    flag found = {.words = 1};
    if (strncmp(words[0], "--", 2) != 0)
        return found;
    const char *name = words[0] + 2;
    const size_t length = strcspn(name, "=");
    found.option = fv_option_find(name, length);
    if (is_named(name, length, "config"))
        found.kind = FLAG_CONFIG;
    else if (is_named(name, length, "set"))
        found.kind = FLAG_SET;
    else if (found.option && found.option->scope <= scope)
        found.kind = FLAG_OPTION;
    else
        return found;

    if (name[length])
        found.value = name + length + 1;
    else if (found.option && found.option->kind == FV_OPTION_SWITCH)
        found.value = "true";
    else if (count > 1 && strncmp(words[1], "--", 2) != 0)
        found.value = words[found.words++];
    return found;
}

static fovea_status assign(fv_config *config, const char *assignment, fovea_error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return fv_fail(err, FOVEA_BAD_REQUEST, "expected KEY=VALUE, not \"%.120s\"", assignment);
    const fv_option *option;
    FV_TRY(fv_option_require(assignment, (size_t)(equals - assignment), &option, err));
    return fv_option_set(config, option, equals + 1, err);
}

static fovea_status apply_flag(fv_config *config, const flag *found, const char *word, fovea_error *err)
{
    fovea_error why;
    if (!found->value)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s needs a value", word);
    if (found->kind == FLAG_SET && assign(config, found->value, &why) != FOVEA_OK)
        return fv_fail(err, why.status, "--set: %s", why.message);
    if (found->kind == FLAG_OPTION && fv_option_set(config, found->option, found->value, &why) != FOVEA_OK)
        return fv_fail(err, why.status, "%.*s%s", (int)strcspn(word, "="), word,
                       why.message + strlen(found->option->key));
    return FOVEA_OK;
}

static fovea_status take_flags(fv_config *config, fv_config_scope scope, int *argc, char **argv,
                               fovea_error *err)
{
    int kept = FV_MIN(*argc, 1);
    bool ended = false;
    for (int i = 1; i < *argc;) {
        ended = ended || !strcmp(argv[i], "--");
        const flag found = ended ? (flag){.words = 1} : read_flag(scope, argv + i, *argc - i);
        if (found.kind == FLAG_FOREIGN)
            argv[kept++] = argv[i];
        else
            FV_TRY(apply_flag(config, &found, argv[i], err));
        i += found.words;
    }
    if (kept < *argc)
        argv[kept] = NULL;
    *argc = kept;
    return FOVEA_OK;
}

static fovea_status read_named_file(fv_config *config, int argc, char **argv, fovea_error *err)
{
    const char *named = getenv("FOVEA_CONFIG");
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        const flag found = read_flag(FV_CONFIG_SERVER, argv + i, argc - i);
        if (found.kind == FLAG_CONFIG)
            named = found.value;
    }
    if (!named || !*named)
        return FOVEA_OK;
    char *path;
    FV_TRY(fv_expand_path("", named, &path, err));
    const fovea_status status = fv_config_read_file(config, path, err);
    free(path);
    return status;
}

fovea_status fv_config_load(fv_config *config, fv_config_scope scope, int *argc, char **argv,
                            fovea_error *err)
{
    *config = (fv_config){0};
    for (size_t i = 0; i < fv_option_count; i++)
        FV_TRY(fv_option_set(config, &fv_options[i], NULL, err));
    FV_TRY(read_named_file(config, *argc, argv, err));
    FV_TRY(read_environment(config, err));
    return take_flags(config, scope, argc, argv, err);
}

void fv_config_free(fv_config *config)
{
    for (size_t i = 0; i < fv_option_count; i++) {
        if (fv_options[i].kind >= FV_OPTION_WORD)
            free(*(char **)fv_option_field(config, &fv_options[i]));
    }
    *config = (fv_config){0};
}
