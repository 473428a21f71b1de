/* A compiled map is the trie's length as 32 bits, the trie, and then the replacements, each ending in NUL.
 *
 * The trie is a double array of 32-bit units. From the node at index i, byte b leads to i ^ offset ^ b,
 * provided that the unit there has the label b. If a key ends at a node, the unit at i ^ offset holds the
 * place of its replacement. */
#include "pipeline/text/charsmap.h"

#include <endian.h>

#include "pipeline/text/unicode.h"

static const uint32_t IS_VALUE = 1u << 31, ENDS_KEY = 1u << 8, HAS_LONG_OFFSET = 1u << 9;

enum { MAX_KEY_BYTES = 64, MAX_REPLACEMENT_BYTES = 64 }; /* twice what NFKC needs */

/* Beyond the array, every unit is a value that points nowhere. */
static uint32_t unit_at(fv_string array, size_t index)
{
    uint32_t unit = UINT32_MAX;
    if (index < array.bytes / sizeof unit)
        memcpy(&unit, array.data + index * sizeof unit, sizeof unit);
    return le32toh(unit);
}

static uint32_t offset_of(uint32_t unit)
{
    return unit >> 10 << (unit & HAS_LONG_OFFSET ? 8 : 0);
}

bool fv_charsmap_read(fv_string compiled, fv_charsmap *map)
{
    const size_t trie_bytes = unit_at(compiled, 0), end = sizeof(uint32_t) + trie_bytes;
    if (end <= compiled.bytes)
        *map = (fv_charsmap){{compiled.data + sizeof(uint32_t), trie_bytes}, fv_string_from(compiled, end)};
    return end <= compiled.bytes || !compiled.bytes;
}

/* Takes the longest key from the front of the text, or else one character, and returns what it becomes. */
static fv_string replace_front(const fv_charsmap *map, fv_string *text)
{
    size_t taken = 0;
    fv_next_character(*text, &taken);
    fv_string result = {text->data, taken};
    size_t node = offset_of(unit_at(map->trie, 0));
    for (size_t i = 0; i < FV_MIN(text->bytes, MAX_KEY_BYTES); i++) {
        const uint8_t byte = (uint8_t)text->data[i];
        const uint32_t unit = unit_at(map->trie, node ^ byte);
        if ((unit & (IS_VALUE | 0xff)) != byte)
            break;
        node ^= byte ^ offset_of(unit);
        const size_t place = unit_at(map->trie, node) & ~IS_VALUE;
        if (unit & ENDS_KEY && place < map->replacements.bytes) {
            const fv_string rest = fv_string_from(map->replacements, place);
            result = (fv_string){rest.data, strnlen(rest.data, FV_MIN(rest.bytes, MAX_REPLACEMENT_BYTES))};
            taken = i + 1;
        }
    }
    *text = fv_string_from(*text, taken);
    return result;
}

void fv_charsmap_normalize(const fv_charsmap *map, fv_string text, fv_byte_buffer *out)
{
    bool between_words = true;
    while (text.bytes) {
        const fv_string replaced = replace_front(map, &text);
        for (const char *c = replaced.data; c < replaced.data + replaced.bytes; c++) {
            if (*c != ' ' && between_words)
                fv_append(out, fv_string_of(FV_SPACE_MARK));
            between_words = *c == ' ';
            if (!between_words)
                fv_append(out, (fv_string){c, 1});
        }
    }
}
