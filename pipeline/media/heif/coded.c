#include "pipeline/media/heif/coded.h"

#include "pipeline/media/bytes.h"

enum { LEADING_UNITS = 16, MAX_ITEMS = 1 << 12, OBU_SEQUENCE_HEADER = 1, NAL_SPS = 33, SPS_BYTES = 160 };

/* Reads bits from the highest on. Past the end there are only zeros. */
typedef struct bit_cursor {
    const uint8_t *data;
    size_t bytes;
    uint64_t bit;
} bit_cursor;

static size_t left(const bit_cursor *c)
{
    return c->bytes - FV_MIN(c->bit / 8, c->bytes);
}

static uint64_t bits(bit_cursor *c, uint64_t count)
{
    uint64_t value = 0;
    for (; count; count--, c->bit++)
        value = value << 1 | (left(c) && c->data[c->bit / 8] >> (7 - c->bit % 8) & 1);
    return value;
}

static uint64_t golomb(bit_cursor *c)
{
    int zeros = 0;
    while (zeros < 32 && !bits(c, 1))
        zeros++;
    return zeros < 32 ? (UINT64_C(1) << zeros) - 1 + bits(c, zeros) : UINT32_MAX;
}

static bit_cursor take(bit_cursor *c, uint64_t bytes)
{
    const bit_cursor part = {c->data + (c->bytes - left(c)), FV_MIN(bytes, left(c)), 0};
    c->bit += 8 * part.bytes;
    return part;
}

/* ---- Coded data ---- */

static void skip_operating_points(bit_cursor *c)
{
    uint64_t delay_bits = 0;
    if (bits(c, 1)) { /* timing */
        c->bit += 64;
        if (bits(c, 1))
            golomb(c);
        if (bits(c, 1)) { /* a decoder model */
            delay_bits = bits(c, 5) + 1;
            c->bit += 42;
        }
    }
    const bool display_delays = bits(c, 1);
    for (uint64_t points = bits(c, 5) + 1; points; points--) {
        c->bit += 12;
        if (bits(c, 5) > 7) /* these levels have a tier */
            c->bit++;
        if (delay_bits && bits(c, 1))
            c->bit += 2 * delay_bits + 1;
        if (display_delays && bits(c, 1))
            c->bit += 4;
    }
}

static uint64_t av1_sequence_pixels(bit_cursor c)
{
    if (bits(&c, 5) & 1) /* the reduced header has a level alone */
        c.bit += 5;
    else
        skip_operating_points(&c);
    const uint64_t width_bits = bits(&c, 4) + 1, height_bits = bits(&c, 4) + 1;
    const uint64_t width = bits(&c, width_bits) + 1;
    return width * (bits(&c, height_bits) + 1);
}

static uint64_t leb128(bit_cursor *c)
{
    uint64_t value = 0, byte = 128;
    for (int shift = 0; shift < 56 && byte & 128; shift += 7)
        value |= ((byte = bits(c, 8)) & 127) << shift;
    return value;
}

static uint64_t av1_pixels(bit_cursor c)
{
    uint64_t most = 0;
    for (int i = 0; i < LEADING_UNITS && left(&c); i++) {
        const uint64_t header = bits(&c, 8);
        c.bit += header & 4 ? 8 : 0;
        const bit_cursor unit = take(&c, header & 2 ? leb128(&c) : SIZE_MAX);
        const uint64_t pixels = (header >> 3 & 15) == OBU_SEQUENCE_HEADER ? av1_sequence_pixels(unit) : 0;
        most = FV_MAX(most, pixels);
    }
    return most;
}

static uint64_t hevc_unit_pixels(bit_cursor unit)
{
    if (!unit.bytes || (unit.data[0] >> 1 & 63) != NAL_SPS)
        return 0;
    uint8_t plain[SPS_BYTES];
    bit_cursor c = {plain, 0, 20};
    for (size_t i = 0; i < unit.bytes && c.bytes < sizeof plain; i++)
        if (i < 2 || !FV_HAS(unit.data, unit.bytes, i - 2, "\0\0\3"))
            plain[c.bytes++] = unit.data[i];

    const uint64_t layers = bits(&c, 3);
    c.bit += 1 + 96; /* the profile, tier and level, which each layer may have again */
    const uint64_t present = layers ? bits(&c, 16) : 0;
    for (uint64_t i = 0; i < layers; i++)
        c.bit += 88 * (present >> (15 - 2 * i) & 1) + 8 * (present >> (14 - 2 * i) & 1);
    golomb(&c);
    if (golomb(&c) == 3) /* 4:4:4 */
        c.bit++;
    const uint64_t width = golomb(&c);
    return width * golomb(&c);
}

static uint64_t hevc_pixels(bit_cursor *c, uint64_t units, int length_bits)
{
    uint64_t most = 0;
    for (; units && left(c); units--) {
        const uint64_t pixels = hevc_unit_pixels(take(c, bits(c, length_bits)));
        most = FV_MAX(most, pixels);
    }
    return most;
}

static uint64_t hevc_configuration_pixels(bit_cursor c)
{
    uint64_t most = 0;
    take(&c, 22);
    for (uint64_t arrays = bits(&c, 8); arrays; arrays--) {
        const uint64_t pixels = hevc_pixels(&c, bits(&c, 24) & 0xFFFF, 16);
        most = FV_MAX(most, pixels);
    }
    return most;
}

static uint64_t grid_pixels(bit_cursor c)
{
    const int side_bits = bits(&c, 32) >> 16 & 1 ? 32 : 16;
    const uint64_t width = bits(&c, side_bits);
    return width * bits(&c, side_bits);
}

/* ---- The container ---- */

/* Returns the contents of the next box of this type, or nothing. */
static bit_cursor next_box(bit_cursor *c, const char *type)
{
    while (left(c) >= 8) {
        const uint64_t size = bits(c, 32);
        const bit_cursor name = take(c, 4);
        const bit_cursor box = take(c, size == 1 ? bits(c, 64) - 16 : size ? size - 8 : SIZE_MAX);
        if (memcmp(name.data, type, 4) == 0 && box.bytes)
            return box;
    }
    return take(c, 0);
}

static bit_cursor find_box(bit_cursor c, const char *type)
{
    return next_box(&c, type);
}

typedef struct item {
    uint32_t id;
    char type[4];
} item;

static size_t read_items(bit_cursor list, item items[MAX_ITEMS])
{
    size_t count = 0;
    take(&list, bits(&list, 32) >> 24 ? 4 : 2);
    for (bit_cursor entry; count < MAX_ITEMS && (entry = next_box(&list, "infe")).bytes;) {
        items[count].id = (uint32_t)bits(&entry, bits(&entry, 32) >> 24 > 2 ? 32 : 16);
        take(&entry, 2);
        if (left(&entry) >= 4)
            memcpy(items[count++].type, take(&entry, 4).data, 4);
    }
    return count;
}

static uint64_t item_pixels(const item *items, size_t count, uint64_t id, bit_cursor data)
{
    for (const item *i = items; i < items + count; i++)
        if (i->id == id)
            return memcmp(i->type, "av01", 4) == 0   ? av1_pixels(data)
                   : memcmp(i->type, "hvc1", 4) == 0 ? hevc_pixels(&data, LEADING_UNITS, 32)
                   : memcmp(i->type, "grid", 4) == 0 ? grid_pixels(data)
                                                     : 0;
    return 0;
}

/* Looks at the start of each item's first extent. */
static uint64_t located_pixels(bit_cursor file, bit_cursor meta)
{
    item items[MAX_ITEMS];
    const size_t count = read_items(find_box(meta, "iinf"), items);
    const bit_cursor inner = find_box(meta, "idat");
    bit_cursor c = find_box(meta, "iloc");
    const uint64_t version = bits(&c, 32) >> 24, id_bits = version < 2 ? 16 : 32;
    const uint64_t offset_bits = 8 * bits(&c, 4), length_bits = 8 * bits(&c, 4), base_bits = 8 * bits(&c, 4);
    const uint64_t index_bits = (version ? 8 : 0) * bits(&c, 4), declared = bits(&c, id_bits);
    uint64_t most = 0;
    for (uint64_t i = 0; i < FV_MIN(declared, MAX_ITEMS) && left(&c); i++) {
        const uint64_t id = bits(&c, id_bits);
        bit_cursor source = version && (bits(&c, 16) & 15) == 1 ? inner : file;
        c.bit += 16;
        const uint64_t base = bits(&c, base_bits), extents = bits(&c, 16);
        if (!extents)
            continue;
        c.bit += index_bits;
        take(&source, base + bits(&c, offset_bits));
        const uint64_t length = bits(&c, length_bits);
        c.bit += (extents - 1) * (index_bits + offset_bits + length_bits);
        const uint64_t pixels = item_pixels(items, count, id, take(&source, length ? length : SIZE_MAX));
        most = FV_MAX(most, pixels);
    }
    return most;
}

uint64_t fv_heif_coded_pixels(const uint8_t *file, size_t bytes)
{
    const bit_cursor whole = {file, bytes, 0};
    bit_cursor meta = find_box(whole, "meta");
    take(&meta, 4);
    uint64_t most = located_pixels(whole, meta);
    bit_cursor properties = find_box(find_box(meta, "iprp"), "ipco");
    for (bit_cursor box; (box = next_box(&properties, "hvcC")).bytes;) {
        const uint64_t pixels = hevc_configuration_pixels(box);
        most = FV_MAX(most, pixels);
    }
    return most;
}
