/* What an engine tells its user about itself. */
#ifndef FV_PIPELINE_ENGINE_LIFECYCLE_DESCRIPTION_H
#define FV_PIPELINE_ENGINE_LIFECYCLE_DESCRIPTION_H

#include "pipeline/engine/engine.h"

typedef struct fv_description fv_description;

/* Needs the rest of the device to be built. Null if memory ran out. The caller frees it with `free`. */
fv_description *fv_description_create(const fovea_engine *engine);
const fovea_info *fv_description_info(const fv_description *description);
void fv_description_log(const fv_description *description);
/* The plan is that of the whole device. */
void fv_description_log_memory(const fv_description *description);

#endif
