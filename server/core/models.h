/* The models that the server has opened, each as an engine on the one device. They do not change once they
 * are open, so any thread may read them. */
#ifndef FV_SERVER_CORE_MODELS_H
#define FV_SERVER_CORE_MODELS_H

#include "config/models.h"

typedef struct fv_served_model {
    const char *name; /* as the settings give it, and as requests must */
    size_t index;
    fovea_engine *engine;
    const fovea_info *info;
} fv_served_model;

typedef struct fv_models {
    fv_served_model at[FV_MODELS_HIGH]; /* the first is the default */
    size_t count;
} fv_models;

/* Opens the models that the settings name. If this fails, there are none. */
fovea_status fv_models_open(fv_models *models, const fv_config *config, const fovea_options *options,
                            fovea_error *err);
/* Waits for the engines' jobs, as fovea_close does. Accepts a zeroed list. */
void fv_models_close(fv_models *models);

/* A null name finds the default model. The error for an unknown name lists the known ones. */
fovea_status fv_models_find(const fv_models *models, const char *name, const fv_served_model **found,
                            fovea_error *err);

/* Of all the models together, since they wait for one device. */
int64_t fv_models_queued_patches(const fv_models *models);

#endif
