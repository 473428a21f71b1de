#include "server/http/json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"

enum { MAX_DEPTH = 64 };

#define ESCAPES "\"\\/bfnrt"
#define ESCAPED "\"\\/\b\f\n\r\t"

/* The zero at `end` stops every loop. After a failure, `at` is where `expected` was not found. */
typedef struct json_scanner {
    char *at, *end;
    const char *expected;
} json_scanner;

/* ---- Passing over values ---- */

static bool expect(json_scanner *scanner, bool found, const char *what)
{
    if (!found)
        scanner->expected = what;
    return found;
}

static void skip_space(json_scanner *scanner)
{
    scanner->at += strspn(scanner->at, " \t\r\n");
}

static bool take(json_scanner *scanner, const char *word)
{
    const size_t length = strlen(word);
    const bool found = !strncmp(scanner->at, word, length);
    scanner->at += found ? length : 0;
    return found;
}

static bool take_digits(json_scanner *scanner)
{
    const size_t digits = strspn(scanner->at, "0123456789");
    scanner->at += digits;
    return expect(scanner, digits, "a digit");
}

static bool skip_number(json_scanner *scanner)
{
    take(scanner, "-");
    if (!take(scanner, "0") && !take_digits(scanner))
        return false;
    if (take(scanner, ".") && !take_digits(scanner))
        return false;
    if (!take(scanner, "e") && !take(scanner, "E"))
        return true;
    if (!take(scanner, "+"))
        take(scanner, "-");
    return take_digits(scanner);
}

static bool skip_escape(json_scanner *scanner)
{
    if (*scanner->at && strchr(ESCAPES, *scanner->at)) {
        scanner->at++;
        return true;
    }
    bool valid = take(scanner, "u");
    for (int i = 0; valid && i < 4; i++)
        valid = isxdigit((unsigned char)*scanner->at) && scanner->at++;
    return expect(scanner, valid, "an escape such as \\n or \\u00e9");
}

/* From after the opening quote. The C library searches many bytes at a time. */
static bool skip_string(json_scanner *scanner)
{
    for (char *quote; (quote = memchr(scanner->at, '"', (size_t)(scanner->end - scanner->at)));) {
        while (scanner->at <= quote) {
            char *backslash = memchr(scanner->at, '\\', (size_t)(quote - scanner->at));
            scanner->at = (backslash ? backslash : quote) + 1;
            if (!backslash)
                return true;
            if (!skip_escape(scanner))
                return false;
        }
    }
    scanner->at = scanner->end;
    return expect(scanner, false, "the end of a string");
}

static bool scan_value(json_scanner *scanner, int depth, fv_json *value);

/* Reads a member's name and the colon. */
static bool scan_name(json_scanner *scanner, fv_json *name)
{
    skip_space(scanner);
    return expect(scanner, *scanner->at == '"', "a name in double quotes") && scan_value(scanner, 0, name) &&
           expect(scanner, take(scanner, ":"), "a colon");
}

/* From after the opening bracket. */
static bool skip_contents(json_scanner *scanner, int depth, bool named)
{
    const char *closing = named ? "}" : "]";
    if (!expect(scanner, depth < MAX_DEPTH, "less nesting"))
        return false;
    skip_space(scanner);
    if (take(scanner, closing))
        return true;
    do {
        fv_json ignored;
        if ((named && !scan_name(scanner, &ignored)) || !scan_value(scanner, depth + 1, &ignored))
            return false;
    } while (take(scanner, ","));
    return expect(scanner, take(scanner, closing), named ? "a comma or }" : "a comma or ]");
}

static bool skip_value(json_scanner *scanner, int depth, fv_json_kind *kind)
{
    const char first = *scanner->at;
    if (first == '"' || first == '[' || first == '{') {
        scanner->at++;
        *kind = first == '"' ? FV_JSON_STRING : first == '[' ? FV_JSON_ARRAY : FV_JSON_OBJECT;
        return first == '"' ? skip_string(scanner) : skip_contents(scanner, depth, first == '{');
    }
    if (first == '-' || isdigit((unsigned char)first)) {
        *kind = FV_JSON_NUMBER;
        return skip_number(scanner);
    }
    *kind = first == 't' ? FV_JSON_TRUE : first == 'f' ? FV_JSON_FALSE : FV_JSON_NULL;
    return expect(scanner, take(scanner, first == 't' ? "true" : first == 'f' ? "false" : "null"), "a value");
}

/* Reads a value, and the space around it. */
static bool scan_value(json_scanner *scanner, int depth, fv_json *value)
{
    skip_space(scanner);
    *value = (fv_json){.text = scanner->at};
    if (!skip_value(scanner, depth, &value->kind))
        return false;
    value->bytes = (size_t)(scanner->at - value->text);
    skip_space(scanner);
    return true;
}

fovea_status fv_json_open(fv_text document, fv_json *root, fovea_error *err)
{
    json_scanner scanner = {.at = document.data, .end = document.data + document.bytes};
    take(&scanner, "\xef\xbb\xbf"); /* the byte order mark that Windows's tools put before a file */
    if (scan_value(&scanner, 0, root) && expect(&scanner, scanner.at == scanner.end, "the end"))
        return FOVEA_OK;
    return fv_fail(err, FOVEA_BAD_REQUEST, "the body is not valid JSON: expected %s at byte %td of %zu",
                   scanner.expected, scanner.at - document.data, document.bytes);
}

/* ---- Walking what has been checked ---- */

/* What is left of a container begins with the bracket or the comma before its next entry. */
static bool next_entry(fv_json *container, fv_json *name, fv_json *value)
{
    if (container->bytes < 2)
        return false;
    json_scanner scanner = {.at = container->text + 1, .end = container->text + container->bytes};
    if ((name && !scan_name(&scanner, name)) || !scan_value(&scanner, 0, value))
        return false;
    container->text = scanner.at;
    container->bytes = (size_t)(scanner.end - scanner.at);
    return true;
}

bool fv_json_next(fv_json *array, fv_json *element)
{
    return next_entry(array, NULL, element);
}

void fv_json_members(fv_json object, const char *names, fv_json *values, size_t count)
{
    memset(values, 0, count * sizeof *values);
    for (fv_json name, value; next_entry(&object, &name, &value);) {
        const int index = fv_choice_index(names, fv_json_name(name));
        if (index >= 0)
            values[index] = value;
    }
}

double fv_json_number(fv_json number)
{
    return strtod(number.text, NULL);
}

/* ---- Strings ---- */

static uint32_t code_unit(const char *escape)
{
    const char digits[] = {escape[2], escape[3], escape[4], escape[5], 0};
    return (uint32_t)strtoul(digits, NULL, 16);
}

static char *put_utf8(char *out, uint32_t code)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[more] | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* Reads the escape at *in, and moves past it. */
static uint32_t unescape(const char **in)
{
    const char *escape = *in;
    if (escape[1] != 'u') {
        *in += 2;
        return (uint32_t)ESCAPED[strcspn(ESCAPES, (const char[]){escape[1], 0})];
    }
    const uint32_t high = code_unit(escape), low = strncmp(escape + 6, "\\u", 2) ? 0 : code_unit(escape + 6);
    const bool pair = (high & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00;
    *in += pair ? 12 : 6;
    return pair ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : high;
}

fv_text fv_json_string(fv_json string)
{
    char *start = string.text + 1, *out = start;
    for (const char *in = start, *end = string.text + string.bytes - 1; in < end;) {
        const char *backslash = memchr(in, '\\', (size_t)(end - in));
        const size_t plain = (size_t)((backslash ? backslash : end) - in);
        if (out != in)
            memmove(out, in, plain);
        in += plain;
        out += plain;
        if (backslash)
            out = put_utf8(out, unescape(&in));
    }
    *out = 0;
    return (fv_text){start, (size_t)(out - start)};
}

const char *fv_json_name(fv_json string)
{
    const fv_text text = fv_json_string(string);
    for (size_t i = 0; i < text.bytes; i++)
        if (!text.data[i])
            text.data[i] = '?';
    return text.data;
}
