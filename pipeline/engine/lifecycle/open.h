/* Opening and closing a device's engines. Each step is taken for all the models before the next begins, so
 * nothing is allocated or moved once a graph is recorded. The steps of opening overlap wherever they can:
 *
 *     find model ─┬─ open device ─┬─ pack weights ───┬─ record graphs ─┬─ warm up
 *                 │               └─ allocate, pin ──┘                 │
 *                 └─ read and hash the weights ────────────────────────┘
 */
#ifndef FV_PIPELINE_ENGINE_LIFECYCLE_OPEN_H
#define FV_PIPELINE_ENGINE_LIFECYCLE_OPEN_H

#include <fovea/fovea.h>

#include "kernels/backend.h"

/* As fovea_open_together, but leaves `engines` alone if it fails. `gpu`, unless null, takes the place of the
 * CUDA module. */
fovea_status fv_engines_open(const fovea_options *options, const char *const *models, size_t count,
                             const fv_backend_ops *gpu, fovea_engine **engines, fovea_error *err);
/* As fovea_close. */
void fv_engine_close(fovea_engine *engine);

#endif
