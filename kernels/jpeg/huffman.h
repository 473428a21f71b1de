/* Reading Huffman codes and their values from a scan. */
#ifndef FV_KERNELS_JPEG_HUFFMAN_H
#define FV_KERNELS_JPEG_HUFFMAN_H

#include "kernels/ops/jpeg.h"

/* Holds the word in which `bit` lies and the one after it. A third is on its way, so that a GPU's thread does
 * not wait for memory. */
typedef struct fv_bit_reader {
    const uint32_t *words;
    uint32_t bit, high, low, coming;
} fv_bit_reader;

typedef struct fv_code {
    int advance; /* as in fv_symbol */
    int value_bits;
    uint32_t following; /* the bits after the code, from the top */
} fv_code;

FV_INLINE uint32_t fv_from_big_endian(uint32_t word)
{
#ifdef __CUDA_ARCH__
    return __byte_perm(word, 0, 0x0123);
#else
    return __builtin_bswap32(word);
#endif
}

FV_INLINE fv_bit_reader fv_read_from(const fv_jpeg_job *job, uint32_t bit)
{
    const uint32_t *words = (const uint32_t *)(job->input + fv_jpeg_scan_offset(job)), *at = words + bit / 32;
    const fv_bit_reader reader = {words, bit, fv_from_big_endian(at[0]), fv_from_big_endian(at[1]), at[2]};
    return reader;
}

/* `count` is under 32. */
FV_INLINE void fv_skip_bits(fv_bit_reader *r, int count)
{
    const uint32_t before = r->bit;
    r->bit += count;
    if ((before ^ r->bit) < 32)
        return;
    r->high = r->low;
    r->low = fv_from_big_endian(r->coming);
    r->coming = r->words[r->bit / 32 + 2];
}

FV_INLINE fv_symbol fv_find_long_code(const fv_huffman_table *table, int pattern)
{
    int extra = 0;
    for (int i = 0; i < FV_LONG_LENGTHS; i++)
        extra += pattern >= table->limit[i];
    if (extra == FV_LONG_LENGTHS)
        return fv_make_symbol(16, 0, FV_NO_SUCH_CODE);
    return table->symbols[(pattern >> (FV_LONG_LENGTHS - 1 - extra)) + table->offset[extra]];
}

/* Moves past a code and its value. Whatever the bits are, that is at least one of them. */
FV_INLINE fv_code fv_read_code(fv_bit_reader *r, const fv_huffman_table *table)
{
    const uint32_t window = (uint32_t)(((uint64_t)r->high << 32 | r->low) << (r->bit % 32) >> 32);
    unsigned symbol = table->lookup[window >> (32 - FV_LOOKUP_BITS)];
    if (!symbol)
        symbol = fv_find_long_code(table, (int)(window >> 16));
    const int length = (int)(symbol & 31), value_bits = (int)(symbol >> 5 & 15);
    fv_skip_bits(r, length + value_bits);
    const fv_code code = {(int)(symbol >> 9), value_bits, window << length};
    return code;
}

/* A value whose first bit is 0 is negative. */
FV_INLINE int fv_code_value(fv_code code)
{
    const int bits = (int)(code.following >> 1 >> (31 - code.value_bits));
    return code.following >> 31 ? bits : bits + 1 - (1 << code.value_bits);
}

#endif
