#include "pipeline/media/ffmpeg/claims.h"

#include <inttypes.h>

#include "pipeline/media/bytes.h"

/* The most samples in all tracks together. libavformat's index takes up to 64 bytes for each. */
enum { MAX_SAMPLES = 4000000 };

/* A Video CD has up to 48 bytes between its packets, and may have empty sectors too. */
enum { MAX_PS_FILLER = 64, VCD_SECTOR_BYTES = 2324 };

static uint64_t be64(const uint8_t *p)
{
    return (uint64_t)fv_be32(p) << 32 | fv_be32(p + 4);
}

static uint64_t le64(const uint8_t *p)
{
    return (uint64_t)fv_le32(p + 4) << 32 | fv_le32(p);
}

/* The length of an EBML id or size, by its first byte. */
static int number_bytes(uint8_t first)
{
    return __builtin_clz(first) - 23;
}

/* Where the EBML element at `at` ends, and where its contents begin; 0 if it does not say, as in a live
 * recording. */
static uint64_t element_end(const uint8_t *file, size_t bytes, uint64_t at, uint64_t *contents)
{
    if (at >= bytes || !file[at])
        return 0;
    at += (uint64_t)number_bytes(file[at]);
    if (at + 8 > bytes || !file[at])
        return 0;
    const int length = number_bytes(file[at]);
    const uint64_t unknown = (UINT64_C(1) << 7 * length) - 1,
                   size = be64(file + at) >> (64 - 8 * length) & unknown;
    *contents = at + (uint64_t)length;
    return size == unknown ? 0 : *contents + size;
}

/* Cues that follow the clusters are the file's index, so every frame lies before them. */
static uint64_t matroska_length(const uint8_t *file, size_t bytes)
{
    uint64_t at = 0, contents;
    const uint64_t segment = element_end(file, bytes, 0, &contents);
    if (!FV_HAS(file, bytes, segment, "\x18\x53\x80\x67"))
        return 0;
    const uint64_t end = element_end(file, bytes, segment, &at);
    for (bool clustered = false; end > bytes && at; at = element_end(file, bytes, at, &contents)) {
        if (clustered && FV_HAS(file, bytes, at, "\x1C\x53\xBB\x6B"))
            return at;
        clustered |= FV_HAS(file, bytes, at, "\x1F\x43\xB6\x75");
    }
    return end;
}

/* The frames are in the list "movi". What follows that is an index. */
static uint64_t avi_length(const uint8_t *file, size_t bytes)
{
    if (fv_le32(file + 4) == UINT32_MAX)
        return 0;
    const uint64_t whole = (uint64_t)fv_le32(file + 4) + 8;
    for (uint64_t at = 12, end; at + 12 <= bytes; at = end + end % 2) {
        end = at + 8 + fv_le32(file + at + 4);
        if (FV_HAS(file, bytes, at, "LIST") && FV_HAS(file, bytes, at + 8, "movi"))
            return FV_MIN(end, whole);
    }
    return whole;
}

/* The header object is followed by the data object. A live recording leaves the second's size small. */
static uint64_t asf_length(const uint8_t *file, size_t bytes)
{
    const uint64_t data = bytes >= 24 ? le64(file + 16) : 0;
    return FV_HAS(file, bytes, data, "\x36\x26\xB2\x75") && data + 24 <= bytes ? data + le64(file + data + 16)
                                                                               : 0;
}

/* The length up to the end of the last tag that begins in the file, or 0 if damage hides the way there. Each
 * tag has a header of 11 bytes, and the 4 bytes before that repeat the previous tag's size. */
static uint64_t flv_length(const uint8_t *file, size_t bytes)
{
    uint64_t end = bytes >= 9 ? fv_be32(file + 5) : 0;
    while (end + 4 < bytes) {
        const uint8_t *tag = file + end + 4;
        if (*tag != 8 && *tag != 9 && *tag != 18)
            return 0;
        end += 4 + 11 + (end + 8 <= bytes ? fv_be32(tag) & 0xFFFFFF : 0);
    }
    return end;
}

static size_t gif_palette_bytes(int flags)
{
    return flags & 0x80 ? (size_t)6 << (flags & 7) : 0;
}

/* The length up to the end of the last block that begins in the file. */
static uint64_t gif_length(const uint8_t *file, size_t bytes)
{
    size_t at = 13 + (bytes > 10 ? gif_palette_bytes(file[10]) : 0);
    while (at < bytes && (file[at] == '!' || file[at] == ',')) {
        at += file[at] == '!' ? 2 : 11 + (at + 9 < bytes ? gif_palette_bytes(file[at + 9]) : 0);
        while (at < bytes && file[at])
            at += 1 + (size_t)file[at];
        at++;
    }
    return at;
}

typedef struct sample_count {
    uint64_t all, indexed;
    bool sound, unit_steps; /* together they mean PCM audio, which is indexed by chunk, not by sample */
} sample_count;

/* libavformat accepts a table at any depth, so this searches rather than descends. */
static void count_samples(sample_count *n, const uint8_t *box, size_t bytes)
{
    for (const uint8_t *p = box; p + 12 <= box + bytes; p++) {
        const size_t left = (size_t)(box + bytes - p);
        if (FV_HAS(p, left, 0, "trak")) {
            n->sound = n->unit_steps = false;
        } else if (FV_HAS(p, left, 0, "hdlr")) {
            n->sound = FV_HAS(p, left, 12, "soun") || (n->sound && !FV_HAS(p, left, 12, "vide"));
        } else if (FV_HAS(p, left, 0, "stts") && left >= 20) {
            n->unit_steps = fv_be32(p + 8) == 1 && fv_be32(p + 16) == 1;
        } else if (FV_HAS(p, left, 0, "stsz") && left >= 16) {
            n->all += fv_be32(p + 12);
            n->indexed += n->sound && n->unit_steps ? 0 : fv_be32(p + 12);
        } else if (FV_HAS(p, left, 0, "trun")) {
            n->all += fv_be32(p + 8);
            n->indexed += fv_be32(p + 8);
        }
    }
}

static bool may_hold_tables(const uint8_t *type)
{
    static const char types[] = "moov hoov free moof trak traf trun mdia minf stbl stsd edts dinf mvex tref "
                                "udta meta ilst wave sinf schi ";
    for (const char *t = types; *t; t += 5)
        if (memcmp(type, t, 4) == 0)
            return true;
    return false;
}

/* The length of the box at `at`, which has 16 bytes in the file at least. */
static uint64_t box_length(const uint8_t *file, size_t bytes, size_t at)
{
    const uint64_t length = fv_be32(file + at) == 1 ? be64(file + at + 8) : fv_be32(file + at);
    return length < 8 ? bytes - at : length;
}

size_t fv_mp4_usable_bytes(const uint8_t *file, size_t bytes)
{
    size_t at = 0, fragment = bytes;
    for (; bytes - at >= 16 && box_length(file, bytes, at) <= bytes - at; at += box_length(file, bytes, at))
        fragment = FV_HAS(file, bytes, at + 4, "moof") ? at : bytes;
    if (FV_HAS(file, bytes, at + 4, "moof"))
        return at;
    return bytes - at < 8 ? fragment : bytes; /* a header without its data is no use either */
}

fovea_status fv_check_mp4(const uint8_t *file, size_t bytes, fovea_error *err)
{
    sample_count n = {0};
    for (size_t at = 0, length; bytes - at >= 16; at += length) {
        length = FV_MIN(box_length(file, bytes, at), bytes - at);
        if (FV_HAS(file, bytes, at + 4, "moov") && FV_HAS(file, bytes, at + 12, "cmov"))
            return fv_fail(err, FOVEA_UNSUPPORTED, "MOV files with compressed headers are not supported");
        if (may_hold_tables(file + at + 4))
            count_samples(&n, file + at, length);
    }
    if (n.indexed > MAX_SAMPLES)
        return fv_fail(err, FOVEA_TOO_LARGE, "the video's tracks claim %" PRIu64 " samples; the limit is %d",
                       n.indexed, MAX_SAMPLES);
    /* A huge number of audio samples is believed only if the file could hold them. ADPCM and similar codecs
     * pack up to four into a byte. */
    if (n.all > MAX_SAMPLES && n.all / 4 > bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video's tracks claim %" PRIu64 " samples in %zu bytes",
                       n.all, bytes);
    return FOVEA_OK;
}

uint64_t fv_declared_bytes(const uint8_t *file, size_t bytes, fv_container container)
{
    switch (container) {
    case FV_CONTAINER_NONE: return gif_length(file, bytes);
    case FV_CONTAINER_MP4: return fv_mp4_usable_bytes(file, bytes) < bytes ? (uint64_t)bytes + 1 : 0;
    case FV_CONTAINER_MATROSKA: return matroska_length(file, bytes);
    case FV_CONTAINER_AVI: return avi_length(file, bytes);
    case FV_CONTAINER_FLV: return flv_length(file, bytes);
    case FV_CONTAINER_ASF: return asf_length(file, bytes);
    default: return 0;
    }
}

bool fv_ps_leads_to(const uint8_t *file, size_t bytes, size_t from, size_t to)
{
    size_t at = from;
    while (at < to && to + 6 <= bytes) {
        const uint8_t *p = memmem(file + at, to + 3 - at, "\0\0\1", 3);
        if (!p || (size_t)(p - file - at) % VCD_SECTOR_BYTES > MAX_PS_FILLER)
            return false;
        if ((at = (size_t)(p - file)) == to)
            break;
        at += p[3] > 0xBA ? 6 + fv_be16(p + 4) : p[3] == 0xBA ? 12 : 3; /* a pack header's rest is filler */
    }
    return at == to;
}
