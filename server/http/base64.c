#include "server/http/base64.h"

#include <pthread.h>
#include <string.h>

/* A character's value, or one of these. */
enum { SPACE = 64, PADDING, INVALID };
static uint8_t values[256];

static void fill_values(void)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    memset(values, INVALID, sizeof values);
    for (uint8_t i = 0; i < 64; i++)
        values[(uint8_t)alphabet[i]] = i;
    values['-'] = values['+'];
    values['_'] = values['/'];
    values['\t'] = values['\n'] = values['\r'] = values[' '] = SPACE;
    values['='] = PADDING;
}

/* Decodes groups of four plain characters for as long as they last, and returns their number. */
static size_t decode_groups(const uint8_t *in, size_t groups, uint8_t *out)
{
    for (size_t i = 0; i < groups; i++, in += 4, out += 3) {
        const uint32_t a = values[in[0]], b = values[in[1]], c = values[in[2]], d = values[in[3]];
        if ((a | b | c | d) >= SPACE)
            return i;
        const uint32_t bits = a << 18 | b << 12 | c << 6 | d;
        out[0] = (uint8_t)(bits >> 16);
        out[1] = (uint8_t)(bits >> 8);
        out[2] = (uint8_t)bits;
    }
    return groups;
}

fovea_status fv_base64_decode(char *text, size_t *bytes, fovea_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_values);

    uint8_t *data = (uint8_t *)text;
    size_t out = 0;
    uint32_t bits = 0;
    int held = 0; /* of `bits`, those that are not yet written */
    bool padded = false;
    for (size_t in = 0; in < *bytes; in++) {
        const size_t groups =
            held || padded ? 0 : decode_groups(data + in, (*bytes - in - 1) / 4, data + out);
        in += 4 * groups;
        out += 3 * groups;

        const uint8_t value = values[data[in]];
        if (value == INVALID || (padded && value < SPACE))
            return fv_fail(err, FOVEA_BAD_REQUEST, "the base64 has %s at character %zu, which is 0x%02x",
                           padded ? "more after its padding" : "a stray byte", in, data[in]);
        padded |= value == PADDING;
        if (value >= SPACE)
            continue;
        bits = bits << 6 | value;
        held += 6;
        if (held >= 8) {
            held -= 8;
            data[out++] = (uint8_t)(bits >> held);
        }
    }
    if (held == 6)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the base64 is cut short, in the middle of a byte");
    *bytes = out;
    return FOVEA_OK;
}
