#include "pipeline/media/exif.h"

#include "pipeline/media/bytes.h"

enum { ABSENT = -1, ENTRY_BYTES = 12, TAG_ORIENTATION = 0x112 };
enum { TYPE_SHORT = 3, TYPE_LONG = 4, TYPE_SIGNED_SHORT = 8, TYPE_SIGNED_LONG = 9 };

/* Orientation stands among the first properties, and the search must stay cheap. */
enum { XMP_SEARCH_BYTES = 1 << 20 };

static int64_t from_exif(const uint8_t *tiff, size_t bytes)
{
    while (FV_HAS(tiff, bytes, 0, "Exif\0\0")) {
        tiff += 6;
        bytes -= 6;
    }
    const bool little = FV_HAS(tiff, bytes, 0, "II*\0");
    if (bytes < 8 || !(little || FV_HAS(tiff, bytes, 0, "MM\0*")))
        return ABSENT;
    uint32_t (*const u16)(const uint8_t *) = little ? fv_le16 : fv_be16;
    uint32_t (*const u32)(const uint8_t *) = little ? fv_le32 : fv_be32;

    const size_t directory = u32(tiff + 4);
    if (directory > bytes - 2)
        return ABSENT;
    const size_t count = FV_MIN(u16(tiff + directory), (bytes - directory - 2) / ENTRY_BYTES);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = tiff + directory + 2 + i * ENTRY_BYTES;
        if (u16(entry) != TAG_ORIENTATION)
            continue;
        const uint32_t type = u16(entry + 2);
        if (type == TYPE_SHORT || type == TYPE_SIGNED_SHORT)
            return u16(entry + 8);
        return type == TYPE_LONG || type == TYPE_SIGNED_LONG ? u32(entry + 8) : 1;
    }
    return ABSENT;
}

/* The property is either an attribute or an element. */
static int from_xmp(const uint8_t *text, size_t bytes)
{
    static const char name[] = "tiff:Orientation";
    const uint8_t *end = text + FV_MIN(bytes, XMP_SEARCH_BYTES);
    while ((text = memmem(text, (size_t)(end - text), name, sizeof name - 1))) {
        text += sizeof name - 1;
        const size_t left = (size_t)(end - text);
        const size_t at = FV_HAS(text, left, 0, "=\"") ? 2 : FV_HAS(text, left, 0, ">") ? 1 : left;
        if (at < left && text[at] >= '0' && text[at] <= '9')
            return text[at] - '0';
    }
    return ABSENT;
}

int fv_metadata_orientation(const fv_metadata *metadata)
{
    int64_t value = metadata->exif ? from_exif(metadata->exif, metadata->exif_bytes) : ABSENT;
    if (value == ABSENT && metadata->xmp)
        value = from_xmp(metadata->xmp, metadata->xmp_bytes);
    return value >= 1 && value <= 8 ? (int)value : 1;
}
