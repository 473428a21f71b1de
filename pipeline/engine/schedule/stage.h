/* The decode workers, the dispatcher and the completer are the scheduler's three stages. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_STAGE_H
#define FV_PIPELINE_ENGINE_SCHEDULE_STAGE_H

#include "pipeline/engine/device/encoder.h"
#include "pipeline/engine/schedule/statistics.h"
#include "pipeline/engine/schedule/watchdog.h"

/* The modules that a stage works with. They all outlive it. */
typedef struct fv_stage_modules {
    const fv_device_settings *settings;
    fv_encoder *encoder;
    fv_budget *budget;
    fv_fault *fault;

    fv_lock *lock; /* guards the five below, and each stage's own state */
    fv_shares *shares;
    fv_backlog *backlog;
    fv_jobs *jobs;
    fv_statistics *statistics;
    fv_watchdog *watchdog;
} fv_stage_modules;

#endif
