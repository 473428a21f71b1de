/* What one thread does with one subsequence, in the first three steps of kernels/ops/jpeg.h. `tables` are the
 * job's, or a copy of them. */
#ifndef FV_KERNELS_JPEG_SUBSEQUENCE_H
#define FV_KERNELS_JPEG_SUBSEQUENCE_H

#include "kernels/jpeg/huffman.h"

enum { FV_LARGEST_DC = 4095 }; /* an encoder writes at most 1024 */

typedef struct fv_scan_cursor {
    fv_bit_reader reader;
    uint32_t end;                 /* the subsequence has the codes that begin before this bit */
    int zigzag, block, component; /* of the next code */
} fv_scan_cursor;

FV_INLINE bool fv_begins_interval(const fv_jpeg_job *job, int number)
{
    const fv_subsequence *subsequence = fv_jpeg_subsequences(job) + number;
    return !number || subsequence[-1].interval != subsequence->interval;
}

FV_INLINE int fv_block_component(const fv_jpeg_job *job, int block)
{
    return (int)(job->block_components >> 2 * block & 3);
}

FV_INLINE fv_scan_cursor fv_enter_subsequence(const fv_jpeg_job *job, int number, fv_scan_state state)
{
    const fv_subsequence *subsequence = fv_jpeg_subsequences(job) + number;
    const fv_scan_cursor cursor = {fv_read_from(job, subsequence->start * 8 + (state & 31)),
                                   subsequence[1].start * 8, state >> 5 & 63, state >> 11,
                                   fv_block_component(job, state >> 11)};
    return cursor;
}

FV_INLINE fv_code fv_next_code(fv_scan_cursor *at, const fv_jpeg_tables *tables)
{
    return fv_read_code(&at->reader, &tables->huffman[at->component][at->zigzag > 0]);
}

FV_INLINE void fv_advance(fv_scan_cursor *at, const fv_jpeg_job *job, fv_code code)
{
    at->zigzag += code.advance;
    if (at->zigzag < 64)
        return;
    at->zigzag = 0;
    at->block = at->block + 1 < job->mcu_blocks ? at->block + 1 : 0;
    at->component = fv_block_component(job, at->block);
}

FV_INLINE void fv_begin_block(fv_scan_progress *progress, int component, fv_code code)
{
    progress->dc += (uint64_t)(int64_t)fv_code_value(code) << (FV_DC_BITS * component);
    progress->blocks++;
}

/* Decodes from a state that may be wrong, so it takes any bits without complaint. */
FV_INLINE fv_scan_progress fv_try_subsequence(const fv_jpeg_job *job, const fv_jpeg_tables *tables,
                                              int number, fv_scan_state entry)
{
    fv_scan_cursor at = fv_enter_subsequence(job, number, entry);
    fv_scan_progress progress = {0, 0, entry, 0};
    while (at.reader.bit < at.end) {
        const fv_code code = fv_next_code(&at, tables);
        if (!at.zigzag)
            fv_begin_block(&progress, at.component, code);
        fv_advance(&at, job, code);
    }
    progress.exit = (fv_scan_state)((at.reader.bit - at.end) | at.zigzag << 5 | at.block << 11);
    return progress;
}

/* Half of each field's range is added first, so that a negative sum borrows nothing from its neighbour. */
FV_INLINE int fv_dc_value(uint64_t sums, int component)
{
    const uint64_t half = 1 << (FV_DC_BITS - 1), halves = half | half << FV_DC_BITS | half << 2 * FV_DC_BITS;
    return (int)((sums + halves) >> (FV_DC_BITS * component) & (2 * half - 1)) - (int)half;
}

/* Writes the index of the blocks that begin in a subsequence. If this returns true for every subsequence,
 * they have together read each interval as one decoder would, and the index is complete. */
FV_INLINE bool fv_index_subsequence(const fv_jpeg_job *job, const fv_jpeg_tables *tables, int number)
{
    const fv_scan_progress *all = fv_jpeg_progress(job);
    fv_scan_progress progress = all[number];
    const int first = (int)fv_jpeg_subsequences(job)[number].interval * job->interval_blocks;
    const int blocks = FV_MIN(job->interval_blocks, fv_jpeg_block_count(job) - first);
    if (progress.blocks > blocks)
        return true; /* bytes after an interval's last block, which libjpeg passes over too */
    if (!fv_begins_interval(job, number) && progress.entry != all[number - 1].exit)
        return false;

    fv_block_start *index = fv_jpeg_index(job) + first;
    fv_scan_cursor at = fv_enter_subsequence(job, number, progress.entry);
    while (at.reader.bit < at.end && (at.zigzag || progress.blocks < blocks)) {
        const fv_code code = fv_next_code(&at, tables);
        if (code.advance == FV_NO_SUCH_CODE)
            return false;
        if (!at.zigzag) {
            fv_begin_block(&progress, at.component, code);
            const fv_block_start start = {at.reader.bit, fv_dc_value(progress.dc, at.component)};
            if (start.dc < -FV_LARGEST_DC || start.dc > FV_LARGEST_DC)
                return false;
            index[progress.blocks - 1] = start;
        }
        fv_advance(&at, job, code);
    }
    const bool complete = progress.blocks == blocks && !at.zigzag && at.reader.bit <= at.end;
    return complete || !fv_begins_interval(job, number + 1);
}

#endif
