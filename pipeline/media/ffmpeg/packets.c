#include "pipeline/media/ffmpeg/packets.h"

#include <string.h>

enum {
    MAX_PACKET_HEADER = 32, /* between the position that a demuxer reports and the packet's bytes */
    PROBE_BYTES = 8,        /* that a piece is found by */
    MAX_SEARCHES = 8,       /* of the whole file, after which packets are copied instead */
};

static const uint8_t *find_whole(const fv_packet_finder *f, const AVPacket *packet)
{
    const size_t size = (size_t)packet->size, from = (size_t)packet->pos;
    if (packet->pos < 0 || size > f->file_bytes)
        return NULL;
    for (size_t at = from; at <= from + MAX_PACKET_HEADER && at <= f->file_bytes - size; at++)
        if (memcmp(f->file + at, packet->data, size) == 0)
            return f->file + at;
    return NULL;
}

static size_t common_prefix(const uint8_t *a, const uint8_t *b, size_t most)
{
    size_t n = 0;
    while (n + 8 <= most && memcmp(a + n, b + n, 8) == 0)
        n += 8;
    while (n < most && a[n] == b[n])
        n++;
    return n;
}

/* This knows nothing of any container. Pieces that equal the packet's bytes will do, even if the demuxer took
 * those bytes from elsewhere. Returns their number, or 0. */
static size_t find_pieces(fv_packet_finder *f, const AVPacket *packet, size_t read_to)
{
    if (f->searched / MAX_SEARCHES > f->file_bytes || f->cursor >= read_to)
        return 0;
    const uint8_t *at = f->file + f->cursor, *end = f->file + read_to;
    size_t count = 0;
    for (size_t done = 0, size = (size_t)packet->size; done < size;) {
        const uint8_t *wanted = packet->data + done;
        const uint8_t *found = memmem(at, (size_t)(end - at), wanted, FV_MIN(size - done, PROBE_BYTES));
        fv_piece *pieces = av_fast_realloc(f->pieces, &f->capacity, (count + 1) * sizeof *pieces);
        f->pieces = pieces ? pieces : f->pieces;
        if (!found || !pieces || found - at > UINT32_MAX) {
            f->searched += read_to - f->cursor;
            return 0;
        }
        const size_t bytes = common_prefix(found, wanted, FV_MIN(size - done, (size_t)(end - found)));
        pieces[count++] = (fv_piece){(uint32_t)(found - at), (uint32_t)bytes};
        at = found + bytes;
        done += bytes;
    }
    f->cursor = (size_t)(at - f->file);
    return count;
}

static fovea_status keep(fv_packet_finder *f, const AVPacket *packet, fv_packet *stored, fovea_error *err)
{
    /* A reference would hold on to the demuxer's whole buffer. */
    stored->kept = av_packet_alloc();
    if (!stored->kept || av_new_packet(stored->kept, packet->size) < 0 ||
        av_packet_copy_props(stored->kept, packet) < 0)
        return fv_fail_memory(err);
    stored->data = memcpy(stored->kept->data, packet->data, (size_t)packet->size);
    f->held_bytes += sizeof *packet + (size_t)packet->size + AV_INPUT_BUFFER_PADDING_SIZE;
    return FOVEA_OK;
}

fovea_status fv_packet_store(fv_packet_finder *f, const AVPacket *packet, size_t read_to, fv_packet *stored,
                             fovea_error *err)
{
    stored->bytes = packet->size;
    if (av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, NULL))
        return keep(f, packet, stored, err);
    if ((stored->data = find_whole(f, packet))) {
        f->cursor = (size_t)(stored->data - f->file) + (size_t)packet->size;
        return FOVEA_OK;
    }
    stored->data = f->file + f->cursor;
    const size_t count = find_pieces(f, packet, FV_MIN(read_to, f->file_bytes));
    if (!count)
        return keep(f, packet, stored, err);
    if (count == 1) {
        stored->data += f->pieces->gap;
        return FOVEA_OK;
    }
    f->held_bytes += count * sizeof *f->pieces;
    stored->pieces = av_memdup(f->pieces, count * sizeof *f->pieces);
    return stored->pieces ? FOVEA_OK : fv_fail_memory(err);
}

void fv_packet_finder_release(fv_packet_finder *finder)
{
    av_freep(&finder->pieces);
}

int fv_packet_load(const fv_packet *from, AVPacket *to)
{
    av_packet_unref(to);
    int result = av_new_packet(to, from->bytes);
    if (result >= 0 && from->kept)
        result = av_packet_copy_props(to, from->kept);
    if (result < 0)
        return result;
    const uint8_t *at = from->data;
    uint8_t *out = to->data;
    if (!from->pieces)
        memcpy(out, at, (size_t)from->bytes);
    for (const fv_piece *piece = from->pieces; piece && out < to->data + to->size; piece++) {
        out = mempcpy(out, at + piece->gap, piece->bytes);
        at += (size_t)piece->gap + piece->bytes;
    }
    to->pts = to->dts = AV_NOPTS_VALUE;
    to->flags = from->key ? AV_PKT_FLAG_KEY : 0;
    return 0;
}

void fv_packet_release(fv_packet *packet)
{
    av_freep(&packet->pieces);
    av_packet_free(&packet->kept);
}
