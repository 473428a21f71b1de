/* Totals of the work that was done for each model. All but the first two functions need the scheduler's lock.
 */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_STATISTICS_H
#define FV_PIPELINE_ENGINE_SCHEDULE_STATISTICS_H

#include "pipeline/engine/device/batch.h"

typedef struct fv_statistics fv_statistics;

/* Null if memory ran out. */
fv_statistics *fv_statistics_create(void);
/* Accepts null. */
void fv_statistics_destroy(fv_statistics *statistics);

void fv_statistics_count_decoding(fv_statistics *statistics, const fv_job_segment *segment);
void fv_statistics_count_session(fv_statistics *statistics, const fv_job_segment *segment, bool declined);
void fv_statistics_count_upload(fv_statistics *statistics, const fv_batch *batch, double ms);
void fv_statistics_count_batch(fv_statistics *statistics, const fv_batch *batch, double ms);
void fv_statistics_count_return(fv_statistics *statistics, const fv_job_segment *segment);

/* The fields that describe the present moment are zero. */
fovea_stats fv_statistics_totals(const fv_statistics *statistics, int model_index);
void fv_statistics_clear_totals(fv_statistics *statistics);

#endif
