/* Decoding a JPEG's scan on a device, to the samples that libjpeg-turbo gives.
 *
 * A Huffman decoder that starts at the wrong bit soon falls into step with the right one (Weißenberger and
 * Schmidt, arXiv 2111.09219). So the scan is cut into subsequences, which are all decoded at once:
 *
 *     synchronise   Each subsequence is decoded from a guessed state, and again whenever the one before it
 *                   ends in another. A thread block repeats that until its sequence of them agrees.
 *     sum           A prefix sum tells each subsequence the number and the DC values of its first block.
 *     index         Each is decoded once more, to check it and to note where its blocks begin.
 *     transform     Each block that is wanted is decoded, dequantized and transformed into samples.
 *
 * No coefficient is ever stored in device memory. The headers in kernels/jpeg/ have each step's arithmetic.
 */
#ifndef FV_KERNELS_OPS_JPEG_H
#define FV_KERNELS_OPS_JPEG_H

#include "kernels/pixels.h"

enum {
    FV_SUBSEQUENCE_BYTES =
        128,           /* at most; and at least half of that, unless it is a whole restart interval */
    FV_SEQUENCE = 256, /* subsequences */
    /* Each pass carries the right state into at least one more sequence. That bounds the search. */
    FV_SYNC_PASSES = 3,
    FV_SCAN_MAX_BYTES = 1 << 28, /* so that a bit's position fits 32 bits */
    FV_SCAN_PADDING = 16,        /* bytes after the scan that a decoder may read */
};

/* ---- The input: fv_jpeg_tables, then the subsequences and one more that marks the end, then the scan ----
 */

enum { FV_LOOKUP_BITS = 10, FV_LONG_LENGTHS = 16 - FV_LOOKUP_BITS };

/* What a Huffman code means. Bits 0 to 4 are its length, and bits 5 to 8 the count of a value's bits after
 * it. The rest is how far it advances in the block's zigzag order. */
typedef uint16_t fv_symbol;

enum { FV_END_OF_BLOCK = 64, FV_NO_SUCH_CODE = 127 }; /* two advances */

FV_INLINE fv_symbol fv_make_symbol(int length, int value_bits, int advance)
{
    return (fv_symbol)(length | value_bits << 5 | advance << 9);
}

typedef struct fv_huffman_table {
    fv_symbol lookup[1 << FV_LOOKUP_BITS]; /* by the next bits; 0 if no code is that short */
    /* For each longer length: the first 16-bit pattern that is past its codes, and what to add to one of them
     * to find it in `symbols`. */
    int32_t limit[FV_LONG_LENGTHS], offset[FV_LONG_LENGTHS];
    fv_symbol symbols[256];
} fv_huffman_table;

typedef struct fv_jpeg_tables {
    fv_huffman_table huffman[3][2]; /* by component; DC, then AC */
    uint32_t zigzag[3][64]; /* by component: a coefficient's quantizer << 8 | its place in raster order */
} fv_jpeg_tables;

typedef struct fv_subsequence {
    uint32_t start;    /* a byte of the scan, from which stuffed bytes and markers have been removed */
    uint32_t interval; /* the number of its restart interval; no subsequence spans two */
} fv_subsequence;

/* ---- The job ---- */

typedef struct fv_jpeg_job {
    const uint8_t *input; /* these two are aligned to 16 bytes */
    uint8_t *scratch;     /* fv_jpeg_scratch_bytes, with any contents; it ends up holding fv_jpeg_pixels */
    /* Set to 1, and never cleared, if libjpeg-turbo must decode the file instead: the scan is damaged, did
     * not fall into step, or has values so large that decoders disagree. The pixels then mean nothing. */
    int32_t *failed;

    int width, height, components;
    int mcus_across, mcus_down, mcu_blocks;
    uint8_t blocks_across[3], blocks_down[3]; /* of each component, in an MCU */
    uint32_t block_components;                /* two bits for each block of an MCU, the first lowest */
    int interval_blocks;                      /* in a restart interval; without markers, in the picture */
    int subsequences;
    fv_rectangle wanted; /* the MCUs to transform */
} fv_jpeg_job;

FV_INLINE const fv_subsequence *fv_jpeg_subsequences(const fv_jpeg_job *job)
{
    return (const fv_subsequence *)(job->input + sizeof(fv_jpeg_tables));
}

FV_INLINE size_t fv_jpeg_scan_offset(const fv_jpeg_job *job)
{
    return sizeof(fv_jpeg_tables) + ((size_t)job->subsequences + 1) * sizeof(fv_subsequence);
}

FV_INLINE int fv_jpeg_block_count(const fv_jpeg_job *job)
{
    return job->mcus_across * job->mcus_down * job->mcu_blocks;
}

FV_INLINE int fv_jpeg_sequences(const fv_jpeg_job *job)
{
    return FV_DIV_UP(job->subsequences, FV_SEQUENCE);
}

/* ---- The scratch: the components' planes, the blocks' index, the subsequences' progress, and the seams ----
 */

/* Where a decoder stands between two codes. Bits 0 to 4 count the bits past a subsequence's start, bits 5 to
 * 10 are the place in zigzag order, and the rest is the block within its MCU. An interval begins in state 0.
 */
typedef uint16_t fv_scan_state;

typedef struct fv_block_start {
    uint32_t bit; /* of its first AC code */
    int32_t dc;
} fv_block_start;

/* `dc` and `blocks` are at first the subsequence's own, and after the sum those before it in its interval. */
typedef struct fv_scan_progress {
    uint64_t dc;    /* the sum of DC differences, each shifted left by FV_DC_BITS times its component */
    int32_t blocks; /* that have begun */
    fv_scan_state entry, exit;
} fv_scan_progress;

enum { FV_DC_BITS = 20 };

/* How many blocks of an MCU come before a component's. */
FV_INLINE int fv_jpeg_first_block(const fv_jpeg_job *job, int component)
{
    int first = 0;
    for (int c = 0; c < component; c++)
        first += job->blocks_across[c] * job->blocks_down[c];
    return first;
}

FV_INLINE uint8_t *fv_jpeg_plane(const fv_jpeg_job *job, int component)
{
    return job->scratch +
           (size_t)job->mcus_across * job->mcus_down * fv_jpeg_first_block(job, component) * 64;
}

FV_INLINE size_t fv_jpeg_stride(const fv_jpeg_job *job, int component)
{
    return (size_t)job->mcus_across * job->blocks_across[component] * 8;
}

FV_INLINE fv_block_start *fv_jpeg_index(const fv_jpeg_job *job)
{
    return (fv_block_start *)(job->scratch + (size_t)fv_jpeg_block_count(job) * 64);
}

FV_INLINE fv_scan_progress *fv_jpeg_progress(const fv_jpeg_job *job)
{
    return (fv_scan_progress *)(fv_jpeg_index(job) + fv_jpeg_block_count(job));
}

/* The state in which each sequence ended in a pass. The next pass reads it while it writes its own. */
FV_INLINE fv_scan_state *fv_jpeg_seams(const fv_jpeg_job *job, int pass)
{
    return (fv_scan_state *)(fv_jpeg_progress(job) + job->subsequences) +
           (size_t)pass * fv_jpeg_sequences(job);
}

FV_INLINE size_t fv_jpeg_scratch_bytes(const fv_jpeg_job *job)
{
    return (size_t)fv_jpeg_block_count(job) * (64 + sizeof(fv_block_start)) +
           (size_t)job->subsequences * sizeof(fv_scan_progress) +
           (size_t)fv_jpeg_sequences(job) * FV_SYNC_PASSES * sizeof(fv_scan_state);
}

/* ---- For the host ---- */

#ifndef __CUDACC__

static inline fv_pixels fv_jpeg_pixels(const fv_jpeg_job *job, int orientation)
{
    fv_pixels pixels = {.format = job->components == 1 ? FV_GRAY : FV_JFIF,
                        .width = job->width,
                        .height = job->height,
                        .orientation = orientation,
                        .half_width = job->blocks_across[0] > job->blocks_across[job->components - 1],
                        .half_height = job->blocks_down[0] > job->blocks_down[job->components - 1]};
    for (int c = 0; c < (pixels.format == FV_GRAY ? 1 : 3); c++) {
        pixels.plane[c] = fv_jpeg_plane(job, c);
        pixels.stride[c] = fv_jpeg_stride(job, c);
    }
    return pixels;
}

/* Sets `wanted` to what these stored pixels need, which takes in the chroma samples around them. */
static inline void fv_jpeg_want(fv_jpeg_job *job, fv_rectangle pixels)
{
    const int mcu_width = 8 * job->blocks_across[0], mcu_height = 8 * job->blocks_down[0];
    const int left = FV_MAX(pixels.x - 1, 0) / mcu_width, top = FV_MAX(pixels.y - 1, 0) / mcu_height;
    const int right = FV_MIN(pixels.x + pixels.width, job->width - 1) / mcu_width;
    const int bottom = FV_MIN(pixels.y + pixels.height, job->height - 1) / mcu_height;
    job->wanted = (fv_rectangle){left, top, right - left + 1, bottom - top + 1};
}

#endif
#endif
