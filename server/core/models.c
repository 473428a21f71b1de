#include "server/core/models.h"

#include <string.h>

fovea_status fv_models_open(fv_models *models, const fv_config *config, const fovea_options *options,
                            fovea_error *err)
{
    fv_model_names names;
    fovea_engine *engines[FV_MODELS_HIGH];
    fovea_status status = fv_list_models(config, &names, err);
    if (status == FOVEA_OK)
        status = fovea_open_together(options, (const char *const *)names.at, names.count, engines, err);
    models->count = status == FOVEA_OK ? names.count : 0;
    fv_model_names_free(&names);
    for (size_t i = 0; i < models->count; i++) {
        const fovea_info *info = fovea_describe(engines[i]);
        models->at[i] = (fv_served_model){info->model, i, engines[i], info};
    }
    return status;
}

void fv_models_close(fv_models *models)
{
    while (models->count)
        fovea_close(models->at[--models->count].engine);
}

fovea_status fv_models_find(const fv_models *models, const char *name, const fv_served_model **found,
                            fovea_error *err)
{
    for (*found = models->at; *found < models->at + models->count; ++*found)
        if (!name || !strcmp(name, (*found)->name))
            return FOVEA_OK;
    *found = NULL;
    fv_error_set(err, FOVEA_BAD_REQUEST, "model is \"%.80s\", which is not served here: leave it out, or use",
                 name);
    for (size_t i = 0; i < models->count; i++)
        fv_error_set(err, FOVEA_BAD_REQUEST, "%s%s \"%s\"", err->message, i ? " or" : "", models->at[i].name);
    return FOVEA_BAD_REQUEST;
}

int64_t fv_models_queued_patches(const fv_models *models)
{
    int64_t patches = 0;
    for (size_t i = 0; i < models->count; i++)
        patches += fovea_queued_patches(models->at[i].engine);
    return patches;
}
