#include "pipeline/media/container.h"

#include "pipeline/media/bytes.h"
#include "pipeline/media/signature.h"

/* A recording of a stream may begin at any byte, so these formats are searched for. */
enum {
    SYNC_SEARCH_BYTES = 4096,
    SYNC_PACKETS = 4,
    NAL_SEARCH_BYTES = 16 << 20, /* several seconds of 4K, in which a keyframe should come */
};

#define AT(offset, literal) offset, literal, sizeof(literal) - 1

static const struct signature {
    size_t at;
    const char *text;
    size_t length;
    fv_container container;
    const char *name; /* if it is unsupported */
} signatures[] = {
    {AT(4, "ftypcrx "), .container = FV_CONTAINER_NONE}, /* Canon's RAW photos */
    {AT(4, "ftyp"), .container = FV_CONTAINER_MP4},
    {AT(4, "moov"), .container = FV_CONTAINER_MP4},
    {AT(4, "mdat"), .container = FV_CONTAINER_MP4},
    {AT(4, "wide"), .container = FV_CONTAINER_MP4},
    {AT(4, "free"), .container = FV_CONTAINER_MP4},
    {AT(4, "skip"), .container = FV_CONTAINER_MP4},
    {AT(0, "\x1A\x45\xDF\xA3"), .container = FV_CONTAINER_MATROSKA},
    {AT(0, "FLV\1"), .container = FV_CONTAINER_FLV},
    {AT(0, "\x30\x26\xB2\x75\x8E\x66\xCF\x11"), .container = FV_CONTAINER_ASF},
    {AT(0, "\0\0\1\xB3"), .container = FV_CONTAINER_RAW_MPEG2},

    {AT(0, "\0\0\1\xB0"), FV_CONTAINER_UNSUPPORTED, "raw MPEG-4"},
    {AT(0, "\0\0\x80\2"), FV_CONTAINER_UNSUPPORTED, "raw H.263"},
    {AT(0, "\x12\0\x0A"), FV_CONTAINER_UNSUPPORTED, "raw AV1"},
    {AT(0, "\6\x0E\x2B\x34\2\5\1\1\x0D\1\2"), FV_CONTAINER_UNSUPPORTED, "MXF"},
    {AT(0, "\x1F\7\0\x3F"), FV_CONTAINER_UNSUPPORTED, "DV"},
    {AT(0, "\x1F\7\0\xBF"), FV_CONTAINER_UNSUPPORTED, "DV"},
    {AT(0, "\xB7\xD8\0\x20\x37\x49\xDA\x11"), FV_CONTAINER_UNSUPPORTED, "WTV"},
    {AT(0, ".RMF\0"), FV_CONTAINER_UNSUPPORTED, "RealMedia"},
    {AT(0, "DHAV"), FV_CONTAINER_UNSUPPORTED, "Dahua DAV"},
    {AT(0, "DKIF"), FV_CONTAINER_UNSUPPORTED, "IVF"},
    {AT(0, "YUV4MPEG2 "), FV_CONTAINER_UNSUPPORTED, "Y4M"},
    {AT(0, "nut/multimedia"), FV_CONTAINER_UNSUPPORTED, "NUT"},
    {AT(4, "RED1"), FV_CONTAINER_UNSUPPORTED, "REDCODE RAW"},
    {AT(4, "RED2"), FV_CONTAINER_UNSUPPORTED, "REDCODE RAW"},
};

static const struct signature *find_signature(const uint8_t *file, size_t bytes)
{
    for (const struct signature *s = signatures; s < signatures + FV_COUNT(signatures); s++)
        if (fv_bytes_at(file, bytes, s->at, s->text, s->length))
            return s;
    return NULL;
}

const char *fv_unsupported_container(const uint8_t *file, size_t bytes)
{
    const struct signature *known = find_signature(file, bytes);
    if (known)
        return known->name;
    /* Most Ogg files are music. */
    if (FV_HAS(file, bytes, 0, "OggS") && memmem(file, FV_MIN(bytes, SYNC_SEARCH_BYTES), "\x80theora", 7))
        return "Ogg Theora";
    const bool flash = FV_HAS(file, bytes, 0, "FWS") || FV_HAS(file, bytes, 0, "CWS");
    return flash && bytes > 8 && file[3] < ' ' && file[7] < '\t' ? "SWF" : NULL;
}

/* The sync byte alone would match a flat picture, but the counters in packets' headers change. */
static bool are_ts_packets(const uint8_t *p, size_t stride)
{
    for (int i = 0; i < SYNC_PACKETS; i++, p += stride) {
        const bool filler = (fv_be16(p + 1) & 0x1FFF) == 0x1FFF;
        if (p[0] != 'G' || !(p[3] & 0x30) || (i && !filler && memcmp(p, p - stride, 4) == 0))
            return false;
    }
    return true;
}

static bool is_transport_stream(const uint8_t *file, size_t bytes)
{
    static const size_t strides[] = {188, 192, 204};
    for (size_t i = 0; i < FV_COUNT(strides); i++)
        for (size_t at = 0; at < SYNC_SEARCH_BYTES && at + (SYNC_PACKETS - 1) * strides[i] + 4 <= bytes; at++)
            if (are_ts_packets(file + at, strides[i]))
                return true;
    return false;
}

/* A pack header, of MPEG-1's length or MPEG-2's, and then another start code. */
static bool is_program_stream(const uint8_t *file, size_t bytes)
{
    for (size_t at = 0; at < SYNC_SEARCH_BYTES && at + 14 <= bytes; at++)
        if (FV_HAS(file, bytes, at, "\0\0\1\xBA") &&
            FV_HAS(file, bytes, at + (file[at + 4] & 0x40 ? 14 + (file[at + 13] & 7) : 12), "\0\0\1"))
            return true;
    return false;
}

/* Looks for two parameter sets in a row. In these streams a run of zeros always ends in an escape or in a
 * start code, so most other files are ruled out within a few bytes. */
static fv_container recognise_nal_units(const uint8_t *file, size_t bytes)
{
    const uint8_t *end = file + FV_MIN(bytes, NAL_SEARCH_BYTES);
    unsigned previous = 0;
    for (const uint8_t *p = file; p < end && (p = memmem(p, (size_t)(end - p), "\0\0", 2));) {
        const uint8_t *zeros = p;
        while (p < end && !*p)
            p++;
        if (end - p < 3 || (*p != 1 && (p - zeros > 2 || *p == 2)) || (*p == 1 && p[1] & 0x80))
            break;
        if (*p != 1)
            continue;
        const unsigned header = fv_be16(p + 1);
        if (previous == 0x4001 && header == 0x4201) /* a video and a sequence parameter set */
            return FV_CONTAINER_RAW_HEVC;
        if ((previous >> 8 & 31) == 7 && (header >> 8 & 31) == 8) /* a sequence and a picture parameter set */
            return FV_CONTAINER_RAW_H264;
        previous = header;
    }
    return FV_CONTAINER_NONE;
}

fv_container fv_recognise_container(const uint8_t *file, size_t bytes)
{
    fv_picture_format format;
    if (fv_recognise_picture(file, bytes, &format))
        return FV_CONTAINER_NONE;
    const struct signature *known = find_signature(file, bytes);
    if (known)
        return known->container;
    if (FV_HAS(file, bytes, 0, "RIFF") && FV_HAS(file, bytes, 8, "AVI "))
        return FV_CONTAINER_AVI;
    if (fv_unsupported_container(file, bytes))
        return FV_CONTAINER_UNSUPPORTED;
    if (is_transport_stream(file, bytes))
        return FV_CONTAINER_TS;
    return is_program_stream(file, bytes) ? FV_CONTAINER_PS : recognise_nal_units(file, bytes);
}
