/* The boxes that HEIF and JPEG 2000 files are made of: a length, a type of four letters, and contents. */
#ifndef FV_PIPELINE_MEDIA_BOXES_H
#define FV_PIPELINE_MEDIA_BOXES_H

#include "pipeline/media/bytes.h"

/* Offsets in a file. A box that was not found has an `end` of 0. */
typedef struct fv_box {
    size_t start, contents, end;
} fv_box;

/* The first box of this type among those from `at` to `end`. One that is cut short ends at `end`. */
static inline fv_box fv_find_box(const uint8_t *file, size_t at, size_t end, const char *type)
{
    while (at <= end && end - at >= 8) {
        const uint64_t stated = fv_be32(file + at), left = end - at;
        const size_t header = stated == 1 && left >= 16 ? 16 : 8;
        const uint64_t length = header == 16
                                    ? (uint64_t)fv_be32(file + at + 8) << 32 | fv_be32(file + at + 12)
                                : stated ? stated
                                         : left;
        if (length < header)
            break;
        const fv_box box = {at, at + header, at + FV_MIN(length, left)};
        if (memcmp(file + at + 4, type, 4) == 0)
            return box;
        at = box.end;
    }
    return (fv_box){0};
}

#endif
