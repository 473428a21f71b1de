/* Unaligned integers and signatures in file headers. */
#ifndef FV_PIPELINE_MEDIA_BYTES_H
#define FV_PIPELINE_MEDIA_BYTES_H

#include <string.h>

#include "base/common.h"

static inline uint32_t fv_be16(const uint8_t *p)
{
    return (uint32_t)p[0] << 8 | p[1];
}

static inline uint32_t fv_be32(const uint8_t *p)
{
    return fv_be16(p) << 16 | fv_be16(p + 2);
}

static inline uint32_t fv_le16(const uint8_t *p)
{
    return (uint32_t)p[1] << 8 | p[0];
}

static inline uint32_t fv_le32(const uint8_t *p)
{
    return fv_le16(p + 2) << 16 | fv_le16(p);
}

/* Element `index` of a row of 1, 2, 4 or 8-bit samples, highest bits first. */
static inline unsigned fv_packed_sample(const uint8_t *row, size_t index, unsigned bits)
{
    const size_t bit = index * bits;
    return row[bit / 8] >> (8 - bits - bit % 8) & ((1U << bits) - 1);
}

static inline bool fv_bytes_at(const uint8_t *data, size_t bytes, size_t at, const char *text, size_t length)
{
    return at <= bytes && length <= bytes - at && memcmp(data + at, text, length) == 0;
}

/* Whether `data` holds a string literal, which may contain NULs, at offset `at`. */
#define FV_HAS(data, bytes, at, literal) fv_bytes_at(data, bytes, at, literal, sizeof(literal) - 1)

#endif
