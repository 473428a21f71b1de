#include "pipeline/text/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { REPLACEMENT = 0xfffd, MAX_DECOMPOSITION = 4 };

static utf8proc_ssize_t decode(fv_string text, size_t at, int32_t *code)
{
    return utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.bytes - at), code);
}

size_t fv_valid_utf8_bytes(fv_string text)
{
    size_t at = 0;
    while (at < text.bytes) {
        int32_t code;
        const utf8proc_ssize_t length = (uint8_t)text.data[at] < 0x80 ? 1 : decode(text, at, &code);
        if (length < 1)
            break;
        at += (size_t)length;
    }
    return at;
}

int32_t fv_next_character(fv_string text, size_t *at)
{
    int32_t code;
    const utf8proc_ssize_t length = decode(text, *at, &code);
    *at += (size_t)FV_MAX(length, 1);
    return length > 0 ? code : REPLACEMENT;
}

void fv_append_character(fv_byte_buffer *out, int32_t code)
{
    uint8_t bytes[4];
    fv_append(out, (fv_string){(const char *)bytes, (size_t)utf8proc_encode_char(code, bytes)});
}

fv_character_class fv_class_of(int32_t code)
{
    const char major = utf8proc_category_string(code)[0];
    if (major == 'Z' || (code >= '\t' && code <= '\r') || code == 0x85)
        return FV_SPACE;
    return major == 'L' ? FV_LETTER : major == 'N' ? FV_NUMBER : FV_OTHER_CHARACTER;
}

/* ---- NFC ---- */

static int combining_class(int32_t code)
{
    return utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Sorts each run of marks by class, keeping equals in order. utf8proc's own sort is quadratic, and would take
 * seconds over one long run. A key is the class, the mark's place in the run and the mark, from the top down.
 */
static void order_marks(int32_t *codes, size_t count, uint64_t *keys)
{
    for (size_t first = 0, run; first < count; first += run + 1) {
        for (run = 0; first + run < count && combining_class(codes[first + run]); run++)
            keys[run] = (uint64_t)combining_class(codes[first + run]) << 56 | (uint64_t)run << 24 |
                        (uint64_t)codes[first + run];
        qsort(keys, run, sizeof *keys, compare_keys);
        for (size_t i = 0; i < run; i++)
            codes[first + i] = (int32_t)(keys[i] & 0xffffff);
    }
}

/* Some releases of utf8proc drop the vowel U+11A7 after a Hangul syllable. It composes with nothing, so each
 * one begins a part of its own. */
static void append_composed(fv_byte_buffer *out, int32_t *codes, utf8proc_ssize_t count)
{
    for (utf8proc_ssize_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && codes[end] != 0x11a7;)
            end++;
        const utf8proc_ssize_t left =
            utf8proc_normalize_utf32(codes + first, end - first, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        for (utf8proc_ssize_t i = 0; i < left; i++)
            fv_append_character(out, codes[first + i]);
    }
}

void fv_append_nfc(fv_byte_buffer *out, fv_string text)
{
    const size_t room = 2 * text.bytes + MAX_DECOMPOSITION; /* no byte stands for more than two characters */
    uint64_t *keys = malloc(room * (sizeof *keys + sizeof(int32_t)));
    if (!keys) {
        out->failed = true;
        return;
    }
    int32_t *codes = (int32_t *)(keys + room);
    utf8proc_ssize_t count = 0;
    for (size_t at = 0; at < text.bytes;)
        count += utf8proc_decompose_char(fv_next_character(text, &at), codes + count, MAX_DECOMPOSITION,
                                         UTF8PROC_COMPOSE, NULL);
    order_marks(codes, (size_t)count, keys);
    append_composed(out, codes, count);
    free(keys);
}

/* ---- Lower case ---- */

void fv_append_lower_case(fv_byte_buffer *out, int32_t code)
{
    fv_append_character(out, utf8proc_tolower(code));
    if (code == 0x130) /* the capital I with a dot keeps its dot */
        fv_append_character(out, 0x307);
}

/* Unicode's properties Case_Ignorable and Cased, which utf8proc does not have. */

static bool is_case_ignorable(int32_t code)
{
    static const int32_t within_words[] = {'\'',   '.',    ':',    0xb7,   0x387,  0x55f,
                                           0x5f4,  0x2018, 0x2019, 0x2024, 0x2027, 0xfe13,
                                           0xfe52, 0xfe55, 0xff07, 0xff0e, 0xff1a};
    for (size_t i = 0; i < FV_COUNT(within_words); i++)
        if (code == within_words[i])
            return true;
    const utf8proc_category_t c = utf8proc_category(code);
    return c == UTF8PROC_CATEGORY_MN || c == UTF8PROC_CATEGORY_ME || c == UTF8PROC_CATEGORY_CF ||
           c == UTF8PROC_CATEGORY_LM || c == UTF8PROC_CATEGORY_SK;
}

static bool is_cased(int32_t code)
{
    const utf8proc_category_t c = utf8proc_category(code);
    const bool enclosed_capital = code >= 0x1f130 && code <= 0x1f189 && (code - 0x1f130) % 32 < 26;
    return c == UTF8PROC_CATEGORY_LU || c == UTF8PROC_CATEGORY_LL || c == UTF8PROC_CATEGORY_LT ||
           utf8proc_tolower(code) != utf8proc_toupper(code) || code == 0xaa || code == 0xba ||
           enclosed_capital;
}

static bool follows_cased(fv_string text, size_t at)
{
    while (at > 0) {
        while (--at > 0 && (text.data[at] & 0xc0) == 0x80)
            continue;
        const int32_t code = fv_next_character(text, &(size_t){at});
        if (!is_case_ignorable(code))
            return is_cased(code);
    }
    return false;
}

static bool precedes_cased(fv_string text, size_t at)
{
    while (at < text.bytes) {
        const int32_t code = fv_next_character(text, &at);
        if (!is_case_ignorable(code))
            return is_cased(code);
    }
    return false;
}

bool fv_is_final_sigma(fv_string text, size_t begin, size_t end)
{
    return fv_starts_with(fv_string_from(text, begin), "\xce\xa3") && follows_cased(text, begin) &&
           !precedes_cased(text, end);
}
