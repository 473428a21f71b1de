/* The list of models that the settings `model` and `models` name together. */
#ifndef FV_CONFIG_MODELS_H
#define FV_CONFIG_MODELS_H

#include "base/ranges.h"
#include "config/config.h"

typedef struct fv_model_names {
    char *at[FV_MODELS_HIGH];
    size_t count;
} fv_model_names;

/* `model` comes first, and no name appears twice. Free the names even if this fails. */
fovea_status fv_list_models(const fv_config *config, fv_model_names *names, fovea_error *err);
void fv_model_names_free(fv_model_names *names);

#endif
