#include "pipeline/media/jpeg_markers.h"

#include <assert.h>

#include "pipeline/media/bytes.h"
#include "pipeline/media/exif.h"

enum {
    SOF_BASELINE = 0xC0,
    SOF_PROGRESSIVE = 0xC2,
    DHT = 0xC4,
    SOF_ARITHMETIC = 0xC9,
    SOF_ARITHMETIC_PROGRESSIVE = 0xCA,
    DAC = 0xCC,
    SOF_LAST = 0xCF,
    RST0 = 0xD0,
    SOI = 0xD8,
    EOI = 0xD9,
    SOS = 0xDA,
    APP1 = 0xE1,
    SOF_LS = 0xF7,
};

typedef struct segment {
    int marker;
    const uint8_t *data;
    size_t bytes;
} segment;

typedef struct header {
    segment frame, scan;
    fv_metadata metadata;
} header;

/* Steps over stray bytes, entropy-coded data and markers that stand alone. False at EOI or the file's end. */
static bool next_segment(const uint8_t **cursor, const uint8_t *end, segment *out)
{
    for (const uint8_t *p = *cursor; end - p >= 4; p++) {
        if (*p != 0xFF && !(p = memchr(p, 0xFF, (size_t)(end - p) - 3)))
            break;
        const int marker = p[1];
        if (marker == EOI)
            break;
        if (marker < SOF_BASELINE || marker == 0xFF || (marker >= RST0 && marker <= SOI))
            continue;
        const size_t length = FV_MAX(fv_be16(p + 2), 2);
        if (length > (size_t)(end - p) - 2)
            break;
        *out = (segment){marker, p + 4, length - 2};
        *cursor = p + 2 + length;
        return true;
    }
    return false;
}

static void note_segment(header *h, const segment *s)
{
    static const char xmp_name[] = "http://ns.adobe.com/xap/1.0/";
    if (s->marker == SOS) {
        h->scan = *s;
    } else if ((s->marker <= SOF_LAST || s->marker == SOF_LS) && s->marker != DHT && s->marker != DAC &&
               !h->frame.data) {
        h->frame = *s;
    } else if (s->marker == APP1 && !h->metadata.exif && FV_HAS(s->data, s->bytes, 0, "Exif\0\0")) {
        h->metadata.exif = s->data;
        h->metadata.exif_bytes = s->bytes;
    } else if (s->marker == APP1 && FV_HAS(s->data, s->bytes, 0, xmp_name)) {
        h->metadata.xmp = s->data;
        h->metadata.xmp_bytes = s->bytes;
    }
}

static int component_count(const segment *frame)
{
    return frame->data[5];
}

/* Points to a component's id, which its sampling factors follow. */
static const uint8_t *component(const segment *frame, int index)
{
    return frame->data + 6 + 3 * (size_t)index;
}

static bool is_progressive(const segment *frame)
{
    return frame->marker == SOF_PROGRESSIVE || frame->marker == SOF_ARITHMETIC_PROGRESSIVE;
}

static fovea_status check_frame(const segment *frame, fovea_error *err)
{
    if (frame->bytes < 6 || frame->bytes != 6 + 3 * (size_t)component_count(frame))
        return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG has no valid frame header before its first scan");
    if (frame->marker == SOF_LS)
        return fv_fail(err, FOVEA_UNSUPPORTED, "JPEG-LS is not supported");
    if (frame->marker > SOF_PROGRESSIVE && frame->marker != SOF_ARITHMETIC && !is_progressive(frame))
        return fv_fail(err, FOVEA_UNSUPPORTED, "lossless and hierarchical JPEG (SOF%d) are not supported",
                       frame->marker - SOF_BASELINE);
    if (frame->data[0] != 8)
        return fv_fail(err, FOVEA_UNSUPPORTED, "%d-bit JPEG is not supported, only 8-bit", frame->data[0]);
    const int count = component_count(frame);
    if (count != 1 && count != 3 && count != 4)
        return fv_fail(err, FOVEA_UNSUPPORTED, "JPEG has %d components, not 1, 3 or 4", count);
    for (int i = 0; i < count; i++) {
        const int across = component(frame, i)[1] >> 4, down = component(frame, i)[1] & 15;
        if (across < 1 || across > 4 || down < 1 || down > 4)
            return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG sampling factors %dx%d are not within 1 to 4", across,
                           down);
    }
    return FOVEA_OK;
}

/* With several scans, libjpeg keeps all 64 coefficients of every block until the last. */
static size_t coefficient_bytes(const segment *frame, size_t width, size_t height)
{
    size_t most_across = 1, most_down = 1, blocks = 0;
    for (int i = 0; i < component_count(frame); i++) {
        const size_t across = component(frame, i)[1] >> 4, down = component(frame, i)[1] & 15;
        most_across = FV_MAX(most_across, across);
        most_down = FV_MAX(most_down, down);
        blocks += across * down;
    }
    const size_t unit_rows = FV_DIV_UP(height, 8 * most_down), units = FV_DIV_UP(width, 8 * most_across);
    return unit_rows * blocks * (units * 64 * sizeof(int16_t) + sizeof(void *));
}

/* Tables, and for each component at most 40 rows of samples and 4 of upsampled ones. */
static size_t working_bytes(const segment *frame, size_t width)
{
    return (128 << 10) + (width + 128) * 48 * (size_t)component_count(frame);
}

fovea_status fv_jpeg_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    header h = {0};
    segment s;
    for (const uint8_t *cursor = file; !h.scan.data && next_segment(&cursor, file + bytes, &s);)
        note_segment(&h, &s);
    if (!h.scan.bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG ends after %zu bytes, before its first scan", bytes);
    FV_TRY(check_frame(&h.frame, err));
    assert(h.frame.data && h.scan.data);

    const size_t height = fv_be16(h.frame.data + 1), width = fv_be16(h.frame.data + 3);
    const bool one_scan = !is_progressive(&h.frame) && h.scan.data[0] >= component_count(&h.frame);
    info->width = (int)width;
    info->height = (int)height;
    info->pixel_format = component_count(&h.frame) == 1 ? FV_GRAY : FV_RGB;
    info->orientation = fv_metadata_orientation(&h.metadata);
    info->decoding_bytes = working_bytes(&h.frame, width);
    if (!one_scan)
        info->decoding_bytes += coefficient_bytes(&h.frame, width, height);
    return FOVEA_OK;
}

int fv_jpeg_count_scans(const uint8_t *file, size_t bytes, int most)
{
    int scans = 0;
    segment s;
    for (const uint8_t *cursor = file; scans < most && next_segment(&cursor, file + bytes, &s);)
        scans += s.marker == SOS;
    return scans;
}
