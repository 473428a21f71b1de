#include "pipeline/media/jpeg2000/headers.h"

#include <math.h>

#include "pipeline/media/boxes.h"
#include "pipeline/media/codec.h"

enum { COD = 0xFF52, COC = 0xFF53, SOT = 0xFF90, SOD = 0xFF93 };
enum { SIZ_END = 42, CODING_BYTES = 5, MAX_LEVELS = 32, MAX_TILES = 65535 };

/* What OpenJPEG allocates for a tile, for each of its components, and for a code-block with its precinct. */
enum { TILE_BYTES = 12 << 10, TILE_COMPONENT_BYTES = 2 << 10, BLOCK_BYTES = 1 << 10 };

/* The costliest coding style that any tile or component has. */
typedef struct coding {
    double blocks_per_sample, resolutions, layers;
} coding;

/* `style` has the number of levels, a code-block's sides, two more bytes, and any precincts' sides. Sides are
 * logarithms. A code-block cannot cross a precinct's share of a subband. */
static void note_style(coding *most, const uint8_t *style, size_t bytes)
{
    const int levels = FV_MIN(style[0], MAX_LEVELS);
    double blocks = 0;
    for (int r = 0; r <= levels; r++) {
        const int precinct = CODING_BYTES + (size_t)r < bytes ? style[CODING_BYTES + r] : 0xFF;
        const int across = FV_MIN(style[1] + 2, (precinct & 15) - (r > 0));
        const int down = FV_MIN(style[2] + 2, (precinct >> 4) - (r > 0));
        blocks += ldexp(1, -2 * (levels - r) - FV_MAX(across, 0) - FV_MAX(down, 0));
    }
    most->blocks_per_sample = fmax(most->blocks_per_sample, blocks);
    most->resolutions = fmax(most->resolutions, levels + 1);
}

/* Each part of a tile has a header too, which may change the style. */
static coding read_coding(const uint8_t *stream, size_t bytes)
{
    coding most = {0};
    for (size_t at = 2, part_end = 0; at + 4 <= bytes;) {
        const uint32_t marker = fv_be16(stream + at);
        const uint8_t *data = stream + at + 4;
        const size_t length = FV_CLAMP(fv_be16(stream + at + 2), 2, bytes - at - 2) - 2;
        if (marker == COD && length >= 5 + CODING_BYTES) {
            most.layers = fmax(most.layers, fv_be16(data + 2));
            note_style(&most, data + 5, length - 5);
        } else if (marker == COC && length >= 2 + CODING_BYTES) {
            note_style(&most, data + 2, length - 2);
        } else if (marker == SOT && length >= 6) {
            part_end = fv_be32(data + 2) ? at + fv_be32(data + 2) : bytes;
        }
        at = marker == SOD ? FV_MAX(part_end, at + 2) : at + 4 + length;
    }
    return most;
}

/* A palette turns one component into several. OpenJPEG takes its box from anywhere before the codestream. */
static unsigned palette_columns(const uint8_t *boxes, size_t bytes)
{
    unsigned most = 0;
    const uint8_t *end = boxes + bytes;
    for (const uint8_t *p = boxes; (p = memmem(p, (size_t)(end - p), "pclr", 4)) && end - p > 6; p++)
        most = FV_MAX(most, p[6]);
    return most;
}

/* For a file that is cut short, OpenJPEG allocates the length that a tile's part claims. Its marker cannot
 * occur in coded data. */
static double longest_part(const uint8_t *stream, size_t bytes)
{
    uint32_t most = 0;
    const uint8_t *end = stream + bytes;
    for (const uint8_t *p = stream; (p = memmem(p, (size_t)(end - p), "\xFF\x90\0\12", 4)) && end - p >= 10;
         p++)
        most = FV_MAX(most, fv_be32(p + 6));
    return most;
}

static double tile_count(const uint8_t *stream)
{
    double tiles = 1;
    for (size_t axis = 0; axis < 2; axis++) {
        const uint8_t *p = stream + 8 + 4 * axis;
        tiles *= ceil(fmax((double)fv_be32(p) - fv_be32(p + 24), 1) / fmax(fv_be32(p + 16), 1));
    }
    return fmin(tiles, MAX_TILES);
}

/* Every sample takes 32 bits, in its tile and again in the picture. The coded data is copied once. A table
 * says for each layer, resolution and precinct whether its packet has been read. */
static size_t decoding_bytes(const uint8_t *stream, size_t bytes, double pixels, unsigned components,
                             unsigned columns)
{
    const coding most = read_coding(stream, bytes);
    const double tiles = tile_count(stream);
    const double tile_pixels = fmin((double)fv_be32(stream + 24) * fv_be32(stream + 28), pixels);
    const double blocks = components * (tile_pixels * most.blocks_per_sample + 3 * most.resolutions);
    const double total = (4 << 20) + 2.0 * (double)bytes + longest_part(stream, bytes) +
                         4 * (pixels + tile_pixels) * components + 4 * pixels * columns +
                         tiles * (TILE_BYTES + components * TILE_COMPONENT_BYTES) +
                         blocks * (BLOCK_BYTES + 2 * most.layers * most.resolutions);
    return (size_t)fmin(total, 0x1p50);
}

fovea_status fv_jpeg2000_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    const fv_box box =
        fv_jpeg2000_is_bare(file) ? (fv_box){.end = bytes} : fv_find_box(file, 0, bytes, "jp2c");
    const uint8_t *stream = file + box.contents;
    if (!box.end || bytes - box.contents < SIZ_END)
        return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG 2000 ends after %zu bytes, before its codestream", bytes);
    if (!FV_HAS(stream, SIZ_END, 0, "\xFF\x4F\xFF\x51"))
        return fv_fail(err, FOVEA_BAD_MEDIA, "JPEG 2000's codestream does not begin with its size");

    const unsigned components = fv_be16(stream + 40), columns = palette_columns(file, box.start);
    const unsigned channels = FV_MAX(components, columns);
    if (channels > FV_JPEG2000_MAX_CHANNELS)
        return fv_fail(err, FOVEA_UNSUPPORTED, "JPEG 2000 has %u components, not 1 to %d", channels,
                       FV_JPEG2000_MAX_CHANNELS);
    const uint32_t right = fv_be32(stream + 8), bottom = fv_be32(stream + 12);
    info->width = fv_picture_side(right - FV_MIN(fv_be32(stream + 16), right));
    info->height = fv_picture_side(bottom - FV_MIN(fv_be32(stream + 20), bottom));
    info->pixel_format = channels == 1 ? FV_GRAY : channels == 3 ? FV_RGB : FV_RGBA;
    info->decoding_bytes =
        decoding_bytes(stream, bytes - box.contents, (double)info->width * info->height, components, columns);
    return FOVEA_OK;
}
