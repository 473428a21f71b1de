#include "pipeline/media/heif/references.h"

#include "pipeline/media/boxes.h"

enum { BOX_HEADER = 8, VERSION_AND_FLAGS = 4, COUNT_BYTES = 2 };

/* The contents of 'iref' are boxes, each with the id of one item, a count, and the ids that it refers to. */
typedef struct references {
    uint32_t primary;
    size_t id_bytes, fixed_bytes; /* `fixed_bytes` come before a reference's targets */
} references;

static uint32_t read_id(const uint8_t *p, size_t id_bytes)
{
    return id_bytes == 2 ? fv_be16(p) : fv_be32(p);
}

static void write_number(uint8_t *p, size_t bytes, size_t value)
{
    for (; bytes--; value >>= 8)
        p[bytes] = (uint8_t)value;
}

static bool targets_primary(const references *r, const uint8_t *reference, size_t length)
{
    for (size_t at = r->fixed_bytes; at + r->id_bytes <= length; at += r->id_bytes)
        if (read_id(reference + at, r->id_bytes) == r->primary)
            return true;
    return false;
}

/* Writes what is needed of a reference to `out`, which may overlap it, and returns that length. The primary
 * image needs what it is derived from, such as tiles, and its auxiliary images, since one may be its alpha.
 */
static size_t keep_needed(const references *r, const uint8_t *reference, size_t length, uint8_t *out)
{
    const bool to_primary = targets_primary(r, reference, length);
    if (FV_HAS(reference, length, 4, "prem") || (FV_HAS(reference, length, 4, "dimg") && !to_primary)) {
        memmove(out, reference, length);
        return length;
    }
    if (!FV_HAS(reference, length, 4, "auxl") || !to_primary)
        return 0;
    memmove(out, reference, r->fixed_bytes);
    write_number(out, 4, r->fixed_bytes + r->id_bytes);
    write_number(out + r->fixed_bytes - COUNT_BYTES, COUNT_BYTES, 1);
    write_number(out + r->fixed_bytes, r->id_bytes, r->primary);
    return r->fixed_bytes + r->id_bytes;
}

static size_t id_bytes_of(const uint8_t *file, fv_box box)
{
    return file[box.contents] ? 4 : 2; /* by the box's version */
}

bool fv_heif_prune_references(uint8_t *file, size_t bytes)
{
    const fv_box meta = fv_find_box(file, 0, bytes, "meta");
    const fv_box pitm = fv_find_box(file, meta.contents + VERSION_AND_FLAGS, meta.end, "pitm");
    const fv_box iref = fv_find_box(file, meta.contents + VERSION_AND_FLAGS, meta.end, "iref");
    if (iref.contents != iref.start + BOX_HEADER || iref.end <= iref.contents + VERSION_AND_FLAGS ||
        pitm.end <= pitm.contents || pitm.end - pitm.contents < VERSION_AND_FLAGS + id_bytes_of(file, pitm))
        return false;
    const references r = {
        .primary = read_id(file + pitm.contents + VERSION_AND_FLAGS, id_bytes_of(file, pitm)),
        .id_bytes = id_bytes_of(file, iref),
        .fixed_bytes = BOX_HEADER + id_bytes_of(file, iref) + COUNT_BYTES,
    };

    size_t at = iref.contents + VERSION_AND_FLAGS, end = at;
    for (size_t length; iref.end - at >= r.fixed_bytes; at += length) {
        length = fv_be32(file + at);
        if (length < r.fixed_bytes || length > iref.end - at)
            break;
        end += keep_needed(&r, file + at, length, file + end);
    }
    if (at != iref.end || iref.end - end < BOX_HEADER)
        return false;
    write_number(file + iref.start, 4, end - iref.start);
    write_number(file + end, 4, iref.end - end); /* a box of free space fills the gap */
    memcpy(file + end + 4, (const char[]){'f', 'r', 'e', 'e'}, 4);
    return true;
}
