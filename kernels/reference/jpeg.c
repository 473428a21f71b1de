/* The JPEG decoder, with a loop wherever a GPU has threads. It takes the same rounds and passes, so it gives
 * up on the same files. */
#include "kernels/jpeg/block.h"
#include "kernels/jpeg/subsequence.h"
#include "kernels/reference/reference.h"

static void synchronise(const fv_jpeg_job *job, const fv_jpeg_tables *tables, int sequence, int pass)
{
    fv_scan_progress *progress = fv_jpeg_progress(job);
    const int first = sequence * FV_SEQUENCE, last = FV_MIN(first + FV_SEQUENCE, job->subsequences) - 1;
    const fv_scan_state seam = pass && sequence ? fv_jpeg_seams(job, pass - 1)[sequence - 1] : 0;
    for (int i = first; !pass && i <= last; i++)
        progress[i] = fv_try_subsequence(job, tables, i, 0);

    for (bool changed = true; changed;) {
        changed = false;
        for (int i = last; i >= first; i--) { /* backwards, so that each sees only the round before */
            const fv_scan_state entry = fv_begins_interval(job, i) ? 0
                                        : i > first                ? progress[i - 1].exit
                                                                   : seam;
            if (entry == progress[i].entry)
                continue;
            progress[i] = fv_try_subsequence(job, tables, i, entry);
            changed = true;
        }
    }
    fv_jpeg_seams(job, pass)[sequence] = progress[last].exit;
}

static void sum(const fv_jpeg_job *job)
{
    fv_scan_progress *progress = fv_jpeg_progress(job), total = {0};
    for (int i = 0; i < job->subsequences; i++) {
        const fv_scan_progress own = progress[i];
        if (fv_begins_interval(job, i))
            total = (fv_scan_progress){0};
        progress[i].dc = total.dc;
        progress[i].blocks = total.blocks;
        total.dc += own.dc;
        total.blocks += own.blocks;
    }
}

static bool decode(const fv_jpeg_job *job)
{
    const fv_jpeg_tables *tables = (const fv_jpeg_tables *)job->input;
    for (int pass = 0; pass < FV_SYNC_PASSES; pass++)
        for (int sequence = 0; sequence < fv_jpeg_sequences(job); sequence++)
            synchronise(job, tables, sequence, pass);
    sum(job);

    bool good = true; /* a GPU's threads go on after one has failed, so these must be safe too */
    for (int i = 0; i < job->subsequences; i++)
        good &= fv_index_subsequence(job, tables, i);
    if (!good)
        return false;
    fv_coefficients room;
    for (int i = 0; i < fv_wanted_blocks(job); i++)
        good &= fv_transform_block(job, tables, i, &room);
    return good;
}

void fv_reference_jpeg(fv_stream *s, const fv_jpeg_job *jobs, int count)
{
    (void)s;
    for (const fv_jpeg_job *job = jobs; job < jobs + count; job++)
        if (!decode(job))
            *job->failed = 1;
}
