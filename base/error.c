#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *fovea_status_name(fovea_status status)
{
    static const char *const names[] = {"ok",   "bad_request", "bad_media", "unsupported", "too_large",
                                        "busy", "deadline",    "cancelled", "mismatch",    "internal"};
    return names[(size_t)status < FV_COUNT(names) ? status : FOVEA_INTERNAL];
}

/* The length of the printable UTF-8 character at `s`, or 0. */
static int printable_length(const unsigned char *s)
{
    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;

    const int length = 2 + (s[0] >= 0xe0) + (s[0] >= 0xf0);
    uint32_t code = s[0] & (0x7f >> length);
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void fv_sanitize_text(char *text)
{
    while (*text) {
        const int length = printable_length((const unsigned char *)text);
        if (length)
            text += length;
        else
            *text++ = '?';
    }
}

void fv_error_set(fovea_error *err, fovea_status status, const char *format, ...)
{
    if (!err)
        return;
    fovea_error fresh = {.status = status};
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    fv_sanitize_text(fresh.message);
    *err = fresh;
}
