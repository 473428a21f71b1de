/* Totals of the work that was done, and the device's speed. All but the first two functions need the
 * scheduler's lock. */
#ifndef FV_PIPELINE_ENGINE_SCHEDULE_STATISTICS_H
#define FV_PIPELINE_ENGINE_SCHEDULE_STATISTICS_H

#include "pipeline/engine/job/job.h"

typedef struct fv_statistics fv_statistics;

/* `batch_patches` is the size of a full batch. Null if memory ran out. */
fv_statistics *fv_statistics_create(int batch_patches);
/* Accepts null. */
void fv_statistics_destroy(fv_statistics *statistics);

void fv_statistics_count_decoding(fv_statistics *statistics, double ms);
void fv_statistics_count_session(fv_statistics *statistics, const fv_job_segment *segment, bool declined);
void fv_statistics_count_upload(fv_statistics *statistics, double ms);
void fv_statistics_count_batch(fv_statistics *statistics, const fv_batch_usage *usage, double ms);
void fv_statistics_count_return(fv_statistics *statistics, const fv_job_segment *segment);

/* The fields that describe the present moment are zero. */
fovea_stats fv_statistics_totals(const fv_statistics *statistics);
void fv_statistics_clear_totals(fv_statistics *statistics);

/* The least time for a row that any batch has taken, or 0 before the first. */
double fv_statistics_ms_per_row(const fv_statistics *statistics);
void fv_statistics_set_ms_per_row(fv_statistics *statistics, double ms);

#endif
