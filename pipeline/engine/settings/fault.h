/* Failures on request, so that tests can see how the engine and its users survive them. */
#ifndef FV_PIPELINE_ENGINE_SETTINGS_FAULT_H
#define FV_PIPELINE_ENGINE_SETTINGS_FAULT_H

#include <stdatomic.h>

#include "base/common.h"
#include "base/error.h"

typedef enum fv_fault_kind { FV_FAULT_NONE, FV_FAULT_ALLOC, FV_FAULT_DEVICE, FV_FAULT_HANG } fv_fault_kind;

typedef struct fv_fault {
    _Atomic(fv_fault_kind) kind;
    long period;
    atomic_long chances;
} fv_fault;

/* Reads fovea_options.fault, which may be null. */
fovea_status fv_fault_arm(fv_fault *fault, const char *text, fovea_error *err);

/* Whether to fail this time. Call it, from any thread, wherever that kind of failure could happen. */
static inline bool fv_fault_strikes(fv_fault *fault, fv_fault_kind kind)
{
    return fault->kind == kind && ++fault->chances % fault->period == 0;
}

#endif
