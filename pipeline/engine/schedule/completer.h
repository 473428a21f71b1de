/* The last stage. It downloads the batches in flight, oldest first, and ends their segments. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_COMPLETER_H
#define FV_PIPELINE_ENGINE_SCHEDULE_COMPLETER_H

#include "pipeline/engine/schedule/stage.h"

typedef struct fv_completer fv_completer;

/* Null if memory ran out. */
fv_completer *fv_completer_create(const fv_stage_modules *modules);
fovea_status fv_completer_start(fv_completer *completer, fovea_error *err);
/* Waits for its thread to end, if it has one. */
void fv_completer_join(fv_completer *completer);
/* Accepts null. */
void fv_completer_destroy(fv_completer *completer);

/* The rest need the lock. A batch is in flight from fv_completer_begin_batch until it is completed. */

int fv_completer_in_flight(const fv_completer *completer);
/* The batch in flight that was launched last, or null. */
const fv_batch *fv_completer_last_launched(const fv_completer *completer);

/* Gives an empty batch to fill and launch. The last one must have been launched, and fewer than
 * settings->batches may be in flight. */
fv_batch *fv_completer_begin_batch(fv_completer *completer, const fv_tower_settings *tower);
/* Hands that batch over, once it is launched or has its `error`. */
void fv_completer_batch_launched(fv_completer *completer);

#endif
