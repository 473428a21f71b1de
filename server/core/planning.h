/* From a request on the wire to a job of the engine. */
#ifndef FV_SERVER_CORE_PLANNING_H
#define FV_SERVER_CORE_PLANNING_H

#include <fovea/fovea.h>

#include "protocol/request.h"

typedef enum fv_plan_cost {
    FV_PLAN_INSTANT, /* a few phrases, raw frames, JPEGs or PNGs, which the event loop can plan itself */
    FV_PLAN_SHORT,   /* longer texts; pictures that may load a module, and those that are hashed */
    FV_PLAN_LONG,    /* videos, which are read from end to end, and great heaps of pictures or text */
} fv_plan_cost;

/* `hashed` says that every payload will be read for the result cache. */
fv_plan_cost fv_estimate_plan(const fovea_request *request, bool hashed);

/* The time from its arrival that the request is allowed. It is infinite if there is no deadline. */
double fv_time_allowed_ms(const fv_wire_request *wire);
/* The error of a request whose time ran out before it was planned. */
fovea_status fv_fail_unplanned(const fv_wire_request *wire, fovea_error *err);

/* fovea_plan, from any thread, for a request that arrived `waited_ms` ago. */
fovea_status fv_plan_request(fovea_engine *engine, const fv_wire_request *wire, uint64_t client,
                             double waited_ms, fovea_job **job, fovea_error *err);

#endif
