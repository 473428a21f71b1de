/* From a request on the wire to a job of the engine. */
#ifndef FV_SERVER_CORE_PLANNING_H
#define FV_SERVER_CORE_PLANNING_H

#include <fovea/fovea.h>

#include "protocol/request.h"

/* Whether planning is sure to take no more than a moment: a few raw frames, JPEGs or PNGs. A video is read
 * from end to end, and other formats may load a module. */
bool fv_plans_quickly(const fovea_request *request);

/* fovea_plan, from any thread, for a request that arrived `waited_ms` ago. */
fovea_status fv_plan_request(fovea_engine *engine, const fv_wire_request *wire, uint64_t client,
                             double waited_ms, fovea_job **job, fovea_error *err);

#endif
