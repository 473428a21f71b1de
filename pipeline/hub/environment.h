/* The variables that huggingface_hub reads, other than those that place its cache. */
#ifndef FV_PIPELINE_HUB_ENVIRONMENT_H
#define FV_PIPELINE_HUB_ENVIRONMENT_H

#include "pipeline/hub/cache.h"
#include "pipeline/hub/http.h"

typedef struct fv_hub_access {
    char endpoint[1024], token[2048];
    bool token_withheld;
    fv_http_settings http;
} fv_hub_access;

fovea_status fv_read_hub_access(const fv_repository *repository, fv_hub_access *access, fovea_error *err);

/* The name of the variable that forbids asking the hub, or null. */
const char *fv_offline_variable(void);
bool fv_progress_is_disabled(void);

bool fv_is_web_url(const char *url);

#endif
