#include "config/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "config/file.h"
#include "config/models.h"
#include "config/text.h"
#include "config/values.h"

/* ---- The command line ---- */

static fovea_status take_file(const fv_flag *flag, const char *text, fovea_error *err)
{
    (void)err;
    ((fv_config_flags *)flag->user)->file = text;
    return FOVEA_OK;
}

static fovea_status take_assignment(const fv_flag *flag, const char *text, fovea_error *err)
{
    fv_config_flags *given = flag->user;
    FV_TRY(fv_words_append(&given->assignments, flag->name, err));
    return fv_words_append(&given->assignments, text, err);
}

static bool make_flag(size_t row, void *user, fv_flag *flag)
{
    static const fv_flag general[] = {
        {"config", "FILE", "a YAML file of settings, which FOVEA_KEY variables and flags override",
         .take = take_file},
        {"set", "KEY=VALUE", "any setting, by its key in that file", .take = take_assignment},
    };
    if (row >= FV_COUNT(general) + fv_setting_count)
        return false;
    if (row < FV_COUNT(general)) {
        *flag = general[row];
    } else {
        const fv_setting *setting = &fv_all_settings[row - FV_COUNT(general)];
        if (setting->scope <= ((const fv_config_flags *)user)->scope)
            *flag = (fv_flag){setting->key, setting->form, setting->help, setting->initial,
                              .take = take_assignment};
    }
    flag->user = user;
    flag->unchecked = true;
    return true;
}

fv_flag_group fv_config_flag_group(fv_config_flags *given)
{
    return (fv_flag_group){"Settings", .make = make_flag, .user = given};
}

void fv_config_flags_free(fv_config_flags *given)
{
    fv_words_free(&given->assignments);
}

static fovea_status apply_set(fv_config *config, const char *assignment, fovea_error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return fv_expected("KEY=VALUE", assignment, err);
    const fv_setting *setting;
    FV_TRY(fv_setting_require(assignment, (size_t)(equals - assignment), &setting, err));
    return fv_setting_set_by_key(config, setting, equals + 1, err);
}

/* Whoever repeats --model or --models probably expects each of the models to be loaded. */
static void warn_if_repeated(const fv_words *assignments, const char *flag)
{
    const char *last = NULL;
    int count = 0;
    for (int i = 0; i < assignments->count; i += 2) {
        if (strcmp(assignments->at[i], flag) != 0)
            continue;
        last = assignments->at[i + 1];
        count++;
    }
    if (count > 1)
        fv_log(FV_LOG_WARNING,
               "--%s is given %d times, and only the last counts: %s. To serve several models, use "
               "`fovea serve --models M,M`",
               flag, count, last);
}

static fovea_status apply_flags(fv_config *config, const fv_words *assignments, fovea_error *err)
{
    warn_if_repeated(assignments, "model");
    warn_if_repeated(assignments, "models");
    for (int i = 0; i < assignments->count; i += 2) {
        const char *name = assignments->at[i], *text = assignments->at[i + 1];
        const fv_setting *setting = fv_setting_find(name, strlen(name));
        FV_TRY(fv_blame_flag(
            name, setting ? fv_setting_set(config, setting, text, err) : apply_set(config, text, err), err));
    }
    return FOVEA_OK;
}

/* ---- The other sources ---- */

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
        const fv_setting *setting = fv_setting_find(key, strlen(key));
        fovea_error why;
        if (setting && fv_setting_set(config, setting, equals + 1, &why) != FOVEA_OK)
            return fv_fail(err, why.status, "%s%s: %s", prefix, key, why.message);
        if (!setting && fv_setting_suggest(key))
            fv_log(FV_LOG_WARNING, "%s%s is not a setting; did you mean %s?", prefix, key,
                   fv_setting_suggest(key));
    }
    return FOVEA_OK;
}

static fovea_status read_named_file(fv_config *config, const char *named, fovea_error *err)
{
    if (!named || !*named)
        return FOVEA_OK;
    char *path;
    FV_TRY(fv_expand_path("", named, &path, err));
    const fovea_status status = fv_config_read_file(config, path, err);
    free(path);
    return status;
}

/* So a command that loads one model can share a file that has only `models` with the server. */
static fovea_status default_to_first_model(fv_config *config, fovea_error *err)
{
    fv_model_names names;
    fovea_status status = fv_list_models(config, &names, err);
    if (status == FOVEA_OK && !config->model && names.count && !(config->model = strdup(names.at[0])))
        status = fv_fail_memory(err);
    fv_model_names_free(&names);
    return status;
}

fovea_status fv_config_load(fv_config *config, const fv_config_flags *given, fovea_error *err)
{
    *config = (fv_config){0};
    for (size_t i = 0; i < fv_setting_count; i++)
        FV_TRY(fv_setting_set(config, &fv_all_settings[i], NULL, err));
    FV_TRY(read_named_file(config, given->file ? given->file : getenv("FOVEA_CONFIG"), err));
    FV_TRY(read_environment(config, err));
    FV_TRY(apply_flags(config, &given->assignments, err));
    return default_to_first_model(config, err);
}

void fv_config_free(fv_config *config)
{
    for (size_t i = 0; i < fv_setting_count; i++) {
        if (fv_all_settings[i].kind >= FV_SETTING_WORD)
            free(*(char **)fv_setting_field(config, &fv_all_settings[i]));
    }
    *config = (fv_config){0};
}
