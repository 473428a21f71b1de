/* Opening and closing an engine. The steps of opening overlap wherever they can:
 *
 *     find model ─┬─ open device ─┬─ pack weights ───┬─ record graphs ─┬─ warm up
 *                 │               └─ allocate, pin ──┘                 │
 *                 └─ read and hash the weights ────────────────────────┘
 */
#ifndef FV_PIPELINE_ENGINE_LIFECYCLE_OPEN_H
#define FV_PIPELINE_ENGINE_LIFECYCLE_OPEN_H

#include <fovea/fovea.h>

#include "kernels/backend.h"

/* As fovea_open. `gpu`, unless null, takes the place of the CUDA module. */
fovea_status fv_engine_open(const fovea_options *options, const fv_backend_ops *gpu, fovea_engine **opened,
                            fovea_error *err);
/* As fovea_close. */
void fv_engine_close(fovea_engine *engine);

#endif
