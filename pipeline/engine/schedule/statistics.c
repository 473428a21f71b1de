#include "pipeline/engine/schedule/statistics.h"

#include <stdlib.h>

struct fv_statistics {
    fovea_stats totals[FV_MODELS_HIGH];
};

fv_statistics *fv_statistics_create(void)
{
    return calloc(1, sizeof(fv_statistics));
}

void fv_statistics_destroy(fv_statistics *statistics)
{
    free(statistics);
}

static fovea_stats *totals_of(fv_statistics *statistics, const fv_tower_settings *tower)
{
    return &statistics->totals[tower->model_index];
}

void fv_statistics_count_decoding(fv_statistics *statistics, const fv_job_segment *segment)
{
    fovea_stats *totals = totals_of(statistics, segment->tower);
    totals->decode_ms += segment->decode_ended - segment->decode_started;
    if (segment->source == FV_SOURCE_FILE)
        totals->decoded_pictures += (uint64_t)segment->frame_count;
}

void fv_statistics_count_session(fv_statistics *statistics, const fv_job_segment *segment, bool declined)
{
    fovea_stats *totals = totals_of(statistics, segment->tower);
    if (!declined)
        totals->device_frames += (uint64_t)segment->frame_count;
    else if (segment->item->for_device) /* no other range of this video has been declined */
        totals->returned_videos++;
}

void fv_statistics_count_upload(fv_statistics *statistics, const fv_batch *batch, double ms)
{
    totals_of(statistics, batch->tower)->upload_ms += ms;
}

void fv_statistics_count_batch(fv_statistics *statistics, const fv_batch *batch, double ms)
{
    const fv_batch_usage *usage = &batch->usage;
    fovea_stats *totals = totals_of(statistics, batch->tower);
    const int64_t eighths =
        FV_DIV_UP((int64_t)usage->patches * FOVEA_FILL_BUCKETS, batch->tower->capacity.patches);
    totals->batches++;
    totals->segments += (uint64_t)usage->pictures;
    totals->uploaded_bytes += batch->uploaded_bytes;
    totals->patches += (uint64_t)usage->patches;
    totals->device_jpegs += (uint64_t)usage->jpegs;
    totals->batch_fill[FV_MIN(eighths, FOVEA_FILL_BUCKETS) - 1]++;
    totals->compute_ms += ms;
}

void fv_statistics_count_return(fv_statistics *statistics, const fv_job_segment *segment)
{
    for (int i = 0; i < segment->frame_count; i++)
        totals_of(statistics, segment->tower)->returned_jpegs += segment->frames[i].form == FV_FRAME_JPEG;
}

fovea_stats fv_statistics_totals(const fv_statistics *statistics, int model_index)
{
    return statistics->totals[model_index];
}

void fv_statistics_clear_totals(fv_statistics *statistics)
{
    *statistics = (fv_statistics){0};
}
