#include "pipeline/media/ffmpeg/nal_units.h"

#include <string.h>

enum {
    SEI_FILM_GRAIN = 19,
    MOST_PADDING = 16, /* zeros after a unit, as phones write them */
    IDLE = 1 << 8,     /* beside the header's flags: the unit changes no pixel, and is not copied */
};

static const uint8_t START_CODE[] = {0, 0, 1};

typedef struct span {
    const uint8_t *at, *end;
} span;

static span without_padding(span unit)
{
    for (int i = 0; i < MOST_PADDING && unit.end > unit.at && !unit.end[-1]; i++)
        unit.end--;
    return unit;
}

/* An encoder escapes 00 00 00, 00 00 01 and 00 00 02, and ends a unit with a set bit. So this finds the holes
 * of an unfinished download or a lost sector. */
static bool is_well_formed(span unit)
{
    if (unit.at == unit.end || *unit.at & 0x80 || !unit.end[-1])
        return false;
    for (const uint8_t *p = unit.at; (p = memchr(p, 0, (size_t)(unit.end - p))); p++)
        if (!p[1] && p[2] < 3)
            return false;
    return true;
}

/* The next byte that is not an escape, or 0 at the end. Two bytes must precede the span. */
static unsigned next_byte(span *s)
{
    if (s->at < s->end && s->at[0] == 3 && !s->at[-1] && !s->at[-2])
        s->at++;
    return s->at < s->end ? *s->at++ : 0;
}

static size_t next_sei_number(span *s)
{
    size_t sum = 0, byte;
    do
        sum += byte = next_byte(s);
    while (byte == 255);
    return sum;
}

/* FFmpeg adds the grain that these messages describe, and a device does not. */
static unsigned classify_sei(span messages)
{
    while (messages.end - messages.at > 1) {
        if (next_sei_number(&messages) == SEI_FILM_GRAIN)
            return FV_NAL_UNUSUAL;
        for (size_t left = next_sei_number(&messages); left && messages.at < messages.end; left--)
            next_byte(&messages);
    }
    return IDLE;
}

/* The types are those of table 7-1 in each standard. */
static unsigned classify_h264(span unit)
{
    switch (*unit.at & 31) {
    case 1: return *unit.at >> 5 ? FV_NAL_NEEDED : 0;
    case 5: return FV_NAL_NEEDED | FV_NAL_START;
    case 6: return classify_sei((span){unit.at + 1, unit.end});
    case 7: return FV_NAL_NEEDED | FV_NAL_SEQUENCE;
    case 8:
    case 10:
    case 11: return FV_NAL_NEEDED;
    case 9:
    case 12:
    case 14: return IDLE; /* Android's encoders number their temporal layers with the last */
    default: return FV_NAL_UNUSUAL;
    }
}

static unsigned classify_hevc(span unit)
{
    if (unit.end - unit.at < 2 || unit.at[0] & 1 || unit.at[1] >> 3 || !unit.at[1])
        return FV_NAL_UNUSUAL;
    const int type = *unit.at >> 1;
    if (type <= 9)
        return (type % 2 ? FV_NAL_NEEDED : 0) | (type >= 8 ? FV_NAL_LOOKS_BACK : 0);
    if (type >= 19 && type <= 21)
        return FV_NAL_NEEDED | FV_NAL_START;
    switch (type) {
    case 33: return FV_NAL_NEEDED | FV_NAL_SEQUENCE;
    case 32:
    case 34: return FV_NAL_NEEDED;
    case 35:
    case 38:
    case 40: return IDLE;
    case 39: return classify_sei((span){unit.at + 2, unit.end});
    default: return FV_NAL_UNUSUAL;
    }
}

/* These two take the next unit off the packet. It is empty if the packet is malformed. */

static span take_by_length(span *packet, int length_bytes)
{
    size_t length = 0;
    for (int i = 0; i < length_bytes && packet->at < packet->end; i++)
        length = length << 8 | *packet->at++;
    const uint8_t *start = packet->at;
    if (length <= (size_t)(packet->end - start))
        packet->at += length;
    return (span){start, packet->at};
}

static span take_by_start_code(span *packet)
{
    const uint8_t *code = memmem(packet->at, FV_MIN((size_t)(packet->end - packet->at), 4), START_CODE, 3);
    if (!code || *packet->at)
        return (span){packet->at, packet->at};
    const uint8_t *start = code + 3, *next = memmem(start, (size_t)(packet->end - start), START_CODE, 3);
    packet->at = next ? next : packet->end;
    return (span){start, packet->at};
}

unsigned fv_copy_nal_units(fv_nal_syntax syntax, const uint8_t *packet, size_t bytes, uint8_t **out)
{
    unsigned found = 0;
    for (span rest = {packet, packet + bytes}; rest.at < rest.end;) {
        const span unit = without_padding(syntax.length_bytes ? take_by_length(&rest, syntax.length_bytes)
                                                              : take_by_start_code(&rest));
        if (!is_well_formed(unit))
            return FV_NAL_UNUSUAL;
        const unsigned kind = syntax.hevc ? classify_hevc(unit) : classify_h264(unit);
        if (kind == IDLE)
            continue;
        found |= kind;
        *out = mempcpy(*out, START_CODE, sizeof START_CODE);
        *out = mempcpy(*out, unit.at, (size_t)(unit.end - unit.at));
    }
    return found;
}
