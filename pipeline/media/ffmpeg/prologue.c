#include "pipeline/media/ffmpeg/prologue.h"

#include "pipeline/media/bytes.h"

/* The count in an H.264 recovery point, if that is among these SEI messages. They are taken to be short, and
 * free of escapes. */
static int read_recovery(const uint8_t *messages, size_t left)
{
    for (size_t at = 0; at + 6 <= left && messages[at] != 0x80; at += 2 + (size_t)messages[at + 1]) {
        const uint32_t code = fv_be32(messages + at + 2);
        if (messages[at] == 6 && code >> 16)
            return (int)(code >> (31 - 2 * __builtin_clz(code))) - 1;
    }
    return 0;
}

static void read_unit(enum AVCodecID codec, const uint8_t *unit, size_t left, fv_prologue *p)
{
    if (codec == AV_CODEC_ID_H264) {
        const int type = unit[0] & 31;
        p->has_picture = type >= 1 && type <= 5;
        p->has_sets |= type == 7;
        p->closed = type == 5; /* IDR */
        p->recovery = type == 6 && !p->recovery ? read_recovery(unit + 1, left - 1) : p->recovery;
    } else if (codec == AV_CODEC_ID_HEVC) {
        const int type = unit[0] >> 1;
        p->has_picture = type < 32;
        p->has_sets |= type == 33;
        p->layered |= type == 33 && left > 2 && unit[2] & 0x0E;
        p->closed = type == 17 || type == 19; /* BLA_W_RADL and IDR_W_RADL */
    } else {
        p->has_picture = unit[0] == 0;
        p->has_sets |= unit[0] == 0xB3;
        p->closed |= unit[0] == 0xB8 && left > 4 && unit[4] & 0x40; /* a GOP's header */
    }
}

fv_prologue fv_read_prologue(const AVCodecParameters *parameters, const AVPacket *packet)
{
    const enum AVCodecID codec = parameters->codec_id;
    const bool nal = codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC;
    if (!nal && codec != AV_CODEC_ID_MPEG1VIDEO && codec != AV_CODEC_ID_MPEG2VIDEO)
        return (fv_prologue){.has_picture = true, .has_sets = true};

    /* A record of version 1 means that each unit follows its length, and not a start code. */
    const int in_record = codec == AV_CODEC_ID_HEVC ? 21 : 4;
    const bool has_record = nal && parameters->extradata_size > in_record && parameters->extradata[0] == 1;
    const int length_bytes = has_record ? (parameters->extradata[in_record] & 3) + 1 : 0;
    fv_prologue p = {0};
    const uint8_t *at = packet->data, *end = at + packet->size;
    while (has_record && !p.has_picture && end - at > length_bytes) {
        size_t length = 0;
        for (int i = 0; i < length_bytes; i++)
            length = length << 8 | *at++;
        read_unit(codec, at, (size_t)(end - at), &p);
        at += FV_MIN(length, (size_t)(end - at));
    }
    while (!has_record && !p.has_picture && (at = memmem(at, (size_t)(end - at), "\0\0\1", 3)) &&
           end - at > 3) {
        p.bytes = (int)(at - packet->data);
        at += 3;
        read_unit(codec, at, (size_t)(end - at), &p);
    }
    return p;
}
