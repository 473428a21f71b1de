#include "pipeline/media/ffmpeg/claims.h"

#include <inttypes.h>

#include "pipeline/media/bytes.h"

/* The most samples in all tracks together. libavformat's index takes up to 64 bytes for each. */
enum { MAX_SAMPLES = 4000000 };

fovea_status fv_check_length(size_t bytes, uint64_t declared, fovea_error *err)
{
    if (declared > bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "the video ends after %zu bytes of at least %" PRIu64, bytes,
                       declared);
    return FOVEA_OK;
}

static uint64_t be64(const uint8_t *p)
{
    return (uint64_t)fv_be32(p) << 32 | fv_be32(p + 4);
}

/* Where the top-level EBML element at `at` ends; 0 if it does not say, as in a live recording. */
static uint64_t element_end(const uint8_t *file, size_t bytes, uint64_t at)
{
    at += 4; /* its id */
    if (at + 8 > bytes || !file[at])
        return 0;
    const int length = __builtin_clz(file[at]) - 23;
    const uint64_t unknown = (UINT64_C(1) << 7 * length) - 1,
                   size = be64(file + at) >> (64 - 8 * length) & unknown;
    return size == unknown ? 0 : at + (uint64_t)length + size;
}

static uint64_t matroska_length(const uint8_t *file, size_t bytes)
{
    const uint64_t segment = element_end(file, bytes, 0);
    return FV_HAS(file, bytes, segment, "\x18\x53\x80\x67") ? element_end(file, bytes, segment) : 0;
}

static uint64_t avi_length(const uint8_t *file)
{
    return fv_le32(file + 4) == UINT32_MAX ? 0 : (uint64_t)fv_le32(file + 4) + 8;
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

static fovea_status check_mp4(const uint8_t *file, size_t bytes, fovea_error *err)
{
    sample_count n = {0};
    for (size_t at = 0, length; bytes - at >= 16; at += length) {
        length = fv_be32(file + at) == 1 ? be64(file + at + 8) : fv_be32(file + at);
        length = length < 8 ? bytes - at : FV_MIN(length, bytes - at);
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
    return fv_check_length(bytes, n.all > MAX_SAMPLES ? n.all / 4 : 0, err);
}

fovea_status fv_check_claims(const uint8_t *file, size_t bytes, fv_container container, fovea_error *err)
{
    switch (container) {
    case FV_CONTAINER_MP4: return check_mp4(file, bytes, err);
    case FV_CONTAINER_MATROSKA: return fv_check_length(bytes, matroska_length(file, bytes), err);
    case FV_CONTAINER_AVI: return fv_check_length(bytes, avi_length(file), err);
    default: return fv_check_length(bytes, gif_length(file, bytes), err);
    }
}
