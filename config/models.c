#include "config/models.h"

#include <stdlib.h>
#include <string.h>

#include "config/values.h"

static fovea_status add_name(fv_model_names *names, const char *given, fovea_error *err)
{
    char *name;
    FV_TRY(fv_expand_path("", given, &name, err));
    bool is_new = *name;
    for (size_t i = 0; is_new && i < names->count; i++)
        is_new = strcmp(names->at[i], name) != 0;
    if (is_new && names->count < FV_MODELS_HIGH) {
        names->at[names->count++] = name;
        return FOVEA_OK;
    }
    free(name);
    return is_new ? fv_fail(err, FOVEA_BAD_REQUEST, "models: one server takes at most %d", FV_MODELS_HIGH)
                  : FOVEA_OK;
}

fovea_status fv_list_models(const fv_config *config, fv_model_names *names, fovea_error *err)
{
    *names = (fv_model_names){0};
    if (config->model)
        FV_TRY(add_name(names, config->model, err));
    char *list = strdup(config->models ? config->models : "");
    if (!list)
        return fv_fail_memory(err);
    fovea_status status = FOVEA_OK;
    for (char *rest = list; rest && status == FOVEA_OK;)
        status = add_name(names, fv_trim(strsep(&rest, ",")), err);
    free(list);
    return status;
}

void fv_model_names_free(fv_model_names *names)
{
    while (names->count)
        free(names->at[--names->count]);
}
