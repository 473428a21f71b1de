#include "pipeline/engine/schedule/statistics.h"

#include <stdlib.h>

struct fv_statistics {
    int batch_patches;
    fovea_stats totals;
    double ms_per_row;
};

fv_statistics *fv_statistics_create(int batch_patches)
{
    fv_statistics *statistics = malloc(sizeof *statistics);
    if (statistics)
        *statistics = (fv_statistics){.batch_patches = batch_patches};
    return statistics;
}

void fv_statistics_destroy(fv_statistics *statistics)
{
    free(statistics);
}

void fv_statistics_count_decoding(fv_statistics *statistics, double ms)
{
    statistics->totals.decode_ms += ms;
}

void fv_statistics_count_session(fv_statistics *statistics, const fv_job_segment *segment, bool declined)
{
    if (!declined)
        statistics->totals.device_frames += (uint64_t)segment->frame_count;
    else if (segment->item->for_device) /* no other range of this video has been declined */
        statistics->totals.returned_videos++;
}

void fv_statistics_count_upload(fv_statistics *statistics, double ms)
{
    statistics->totals.upload_ms += ms;
}

void fv_statistics_count_batch(fv_statistics *statistics, const fv_batch_usage *usage, double ms)
{
    fovea_stats *totals = &statistics->totals;
    const int64_t eighths =
        FV_DIV_UP((int64_t)usage->patches * FOVEA_FILL_BUCKETS, statistics->batch_patches);
    totals->batches++;
    totals->segments += (uint64_t)usage->segments;
    totals->patches += (uint64_t)usage->patches;
    totals->device_jpegs += (uint64_t)usage->jpegs;
    totals->batch_fill[FV_MIN(eighths, FOVEA_FILL_BUCKETS) - 1]++;
    totals->compute_ms += ms;
    if (ms > 0 && (statistics->ms_per_row == 0 || ms / usage->rows < statistics->ms_per_row))
        statistics->ms_per_row = ms / usage->rows;
}

void fv_statistics_count_return(fv_statistics *statistics, const fv_job_segment *segment)
{
    for (int i = 0; i < segment->frame_count; i++)
        statistics->totals.returned_jpegs += segment->frames[i].form == FV_FRAME_JPEG;
}

fovea_stats fv_statistics_totals(const fv_statistics *statistics)
{
    return statistics->totals;
}

void fv_statistics_clear_totals(fv_statistics *statistics)
{
    statistics->totals = (fovea_stats){0};
}

double fv_statistics_ms_per_row(const fv_statistics *statistics)
{
    return statistics->ms_per_row;
}

void fv_statistics_set_ms_per_row(fv_statistics *statistics, double ms)
{
    statistics->ms_per_row = ms;
}
