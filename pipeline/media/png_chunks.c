#include "pipeline/media/png_chunks.h"

#define ZLIB_CONST
#include <zlib.h>

#include "pipeline/media/bytes.h"
#include "pipeline/media/codec.h"
#include "pipeline/media/exif.h"

#define PROFILE_NAME "Raw profile type exif\0"

enum { SIGNATURE_BYTES = 8, CHUNK_OVERHEAD = 12, HEADER_END = SIGNATURE_BYTES + CHUNK_OVERHEAD + 13 };
enum { HAS_COLOUR = 2, HAS_ALPHA = 4 };
enum { PROFILE_TEXT_BYTES = 8192 }; /* EXIF's first directory comes early */

typedef struct chunks {
    bool transparent;
    fv_metadata metadata;
    const uint8_t *profile; /* the chunk in which ImageMagick keeps EXIF as text */
} chunks;

/* Looks past the pixels too, since some writers put EXIF last. */
static chunks scan_chunks(const uint8_t *file, size_t bytes)
{
    chunks found = {0};
    for (size_t at = HEADER_END, length; bytes - at >= CHUNK_OVERHEAD; at += CHUNK_OVERHEAD + length) {
        const uint8_t *type = file + at + 4, *data = type + 4;
        length = fv_be32(file + at);
        if (length > bytes - at - CHUNK_OVERHEAD || FV_HAS(type, 4, 0, "IEND"))
            break;
        if (FV_HAS(type, 4, 0, "tRNS")) {
            found.transparent = true;
        } else if (FV_HAS(type, 4, 0, "eXIf")) {
            found.metadata.exif = data;
            found.metadata.exif_bytes = length;
        } else if (FV_HAS(type, 4 + length, 0, "iTXtXML:com.adobe.xmp\0")) {
            found.metadata.xmp = data;
            found.metadata.xmp_bytes = length;
        } else if (FV_HAS(type, 4 + length, 0, "tEXt" PROFILE_NAME) ||
                   FV_HAS(type, 4 + length, 0, "zTXt" PROFILE_NAME "\0")) {
            found.profile = file + at;
        }
    }
    return found;
}

static size_t read_profile_text(const uint8_t *chunk, uint8_t text[PROFILE_TEXT_BYTES])
{
    const bool compressed = chunk[4] == 'z';
    const size_t name = sizeof PROFILE_NAME - 1 + compressed;
    const size_t bytes = FV_MIN(fv_be32(chunk) - name, PROFILE_TEXT_BYTES);
    if (!compressed) {
        memcpy(text, chunk + 8 + name, bytes);
        return bytes;
    }
    z_stream z = {
        .next_in = chunk + 8 + name, .avail_in = bytes, .next_out = text, .avail_out = PROFILE_TEXT_BYTES};
    if (inflateInit(&z) == Z_OK)
        inflate(&z, Z_SYNC_FLUSH);
    inflateEnd(&z);
    return PROFILE_TEXT_BYTES - z.avail_out;
}

/* Three lines of heading, then hexadecimal. Decodes in place and returns the length. */
static size_t decode_profile(uint8_t *text, size_t bytes)
{
    size_t digits = 0;
    for (size_t i = 0, lines = 0; i < bytes; i++) {
        const int c = text[i];
        lines += c == '\n';
        if (lines < 3 || c <= ' ')
            continue;
        const int digit = (c & 15) + (c > '9' ? 9 : 0);
        text[digits / 2] = (uint8_t)(digits % 2 ? text[digits / 2] | digit : digit << 4);
        digits++;
    }
    return digits / 2;
}

static int find_orientation(const chunks *found)
{
    uint8_t profile[PROFILE_TEXT_BYTES];
    fv_metadata metadata = found->metadata;
    if (found->profile && !metadata.exif) {
        metadata.exif = profile;
        metadata.exif_bytes = decode_profile(profile, read_profile_text(found->profile, profile));
    }
    return fv_metadata_orientation(&metadata);
}

fovea_status fv_png_probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    if (bytes < HEADER_END)
        return fv_fail(err, FOVEA_BAD_MEDIA, "PNG ends after %zu bytes, inside its header", bytes);
    if (!FV_HAS(file, bytes, SIGNATURE_BYTES, "\0\0\0\15IHDR"))
        return fv_fail(err, FOVEA_BAD_MEDIA, "PNG does not begin with an IHDR chunk");

    const chunks found = scan_chunks(file, bytes);
    const int colour_type = file[25];
    const bool alpha = found.transparent || colour_type & HAS_ALPHA;
    info->width = fv_picture_side(fv_be32(file + 16));
    info->height = fv_picture_side(fv_be32(file + 20));
    info->pixel_format = alpha ? FV_RGBA : colour_type & HAS_COLOUR ? FV_RGB : FV_GRAY;
    info->orientation = find_orientation(&found);
    info->decoding_bytes = (128 << 10) + (size_t)info->width * 2 * 8; /* zlib, and two rows of 16-bit RGBA */
    return FOVEA_OK;
}
