#include "pipeline/media/webp/still.h"

#include <webp/decode.h>
#include <webp/demux.h>

#include "pipeline/media/bytes.h"
#include "pipeline/media/exif.h"

enum { RIFF_HEADER = 12, CHUNK_HEADER = 8, LOSSY = 1 };

/* The chunks are walked here because libwebp's demuxer allocates for every chunk and frame. */
static int find_orientation(const uint8_t *file, size_t bytes)
{
    fv_metadata metadata = {0};
    for (size_t at = RIFF_HEADER, length; at + CHUNK_HEADER <= bytes;
         at += CHUNK_HEADER + length + length % 2) {
        length = fv_le32(file + at + 4);
        if (length > bytes - at - CHUNK_HEADER)
            break;
        if (FV_HAS(file, bytes, at, "EXIF")) {
            metadata.exif = file + at + CHUNK_HEADER;
            metadata.exif_bytes = length;
        } else if (FV_HAS(file, bytes, at, "XMP ")) {
            metadata.xmp = file + at + CHUNK_HEADER;
            metadata.xmp_bytes = length;
        }
    }
    return fv_metadata_orientation(&metadata);
}

static size_t declared_bytes(const uint8_t *file)
{
    return (size_t)fv_le32(file + 4) + CHUNK_HEADER;
}

fovea_status fv_webp_check_complete(const uint8_t *file, size_t bytes, fovea_error *err)
{
    if (declared_bytes(file) > bytes)
        return fv_fail(err, FOVEA_BAD_MEDIA, "WebP ends after %zu bytes of %zu", bytes, declared_bytes(file));
    return FOVEA_OK;
}

static fovea_status probe(const uint8_t *file, size_t bytes, fv_picture_info *info, fovea_error *err)
{
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(file, bytes, &features) != VP8_STATUS_OK) {
        FV_TRY(fv_webp_check_complete(file, bytes, err));
        return fv_fail(err, FOVEA_BAD_MEDIA, "WebP has a damaged header");
    }
    info->width = features.width;
    info->height = features.height;
    info->pixel_format = features.has_alpha ? FV_RGBA : FV_RGB;
    info->orientation = find_orientation(file, FV_MIN(declared_bytes(file), bytes));

    /* Lossy colour needs only a few rows of memory. Lossless coding, which alpha uses too, keeps 32 bits a
     * pixel, up to three sixteenths as much for its transforms, and the alpha plane. */
    const bool rows_only = features.format == LOSSY && !features.has_alpha;
    info->decoding_bytes =
        (4 << 20) + (size_t)info->width * (rows_only ? 256 : 256 + 6 * (size_t)info->height);
    return FOVEA_OK;
}

/* libwebp's incremental decoder keeps the rows that it finished before any damage. Returns their number. */
static int decode_sound_rows(const WebPData *data, WebPDecBuffer *buffer)
{
    WebPIDecoder *decoder = WebPINewDecoder(buffer);
    int rows = 0;
    if (decoder) {
        WebPIUpdate(decoder, data->bytes, data->size);
        WebPIDecGetRGB(decoder, &rows, NULL, NULL, NULL);
        WebPIDelete(decoder);
    }
    return rows;
}

/* A frame smaller than the canvas lies on transparent black. */
static bool decode_frame(const WebPIterator *frame, const fv_picture_info *info, uint8_t *out, bool *partial)
{
    if (frame->x_offset + frame->width > info->width || frame->y_offset + frame->height > info->height)
        return false;
    if (frame->width < info->width || frame->height < info->height)
        memset(out, 0, info->pixel_bytes);
    const size_t stride = fv_picture_stride(info);
    const size_t corner =
        (size_t)frame->y_offset * stride + (size_t)frame->x_offset * fv_picture_channels(info);
    const bool alpha = info->pixel_format == FV_RGBA;
    WebPDecBuffer buffer = {.colorspace = alpha ? MODE_RGBA : MODE_RGB,
                            .is_external_memory = true,
                            .u.RGBA = {out + corner, (int)stride, info->pixel_bytes - corner}};
    const bool whole = frame->complete && (alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(
                                              frame->fragment.bytes, frame->fragment.size, out + corner,
                                              buffer.u.RGBA.size, (int)stride);
    *partial = whole || decode_sound_rows(&frame->fragment, &buffer) > 0;
    return whole;
}

static fovea_status decode(const uint8_t *file, size_t bytes, const fv_picture_info *info, uint8_t *out,
                           bool *partial, fovea_error *err)
{
    WebPDemuxState state;
    WebPDemuxer *demuxer = WebPDemuxPartial(&(WebPData){file, bytes}, &state);
    WebPIterator frame;
    const bool found = demuxer && WebPDemuxGetFrame(demuxer, 1, &frame);
    const bool decoded = found && decode_frame(&frame, info, out, partial);
    WebPDemuxDelete(demuxer);
    FV_TRY(fv_webp_check_complete(file, bytes, err));
    if (!decoded)
        return fv_fail(err, FOVEA_BAD_MEDIA, "WebP has damaged %s", found ? "pixel data" : "chunks");
    return FOVEA_OK;
}

const fv_picture_codec fv_webp_codec = {probe, decode};
