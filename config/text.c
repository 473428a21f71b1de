#include "config/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/choice.h"

static const char digits[] = "0123456789", blanks[] = " \t\r\n";

fovea_status fv_expected(const char *what, const char *text, fovea_error *err)
{
    return fv_fail(err, FOVEA_BAD_REQUEST, "expected %s, not \"%.120s\"", what, text);
}

fovea_status fv_read_switch(const char *text, bool *value, fovea_error *err)
{
    const bool on = fv_is_choice_in_any_case("true|yes|on|y|1", text);
    if (!on && !fv_is_choice_in_any_case("false|no|off|n|0", text))
        return fv_expected("true or false", text, err);
    *value = on;
    return FOVEA_OK;
}

/* ---- Numbers ---- */

typedef struct unit {
    const char *names;
    double scale;
} unit;

static const unit no_units[] = {{0}};
static const unit pixel_units[] = {{"px", 1}, {"MP", 1e6}, {0}};
/* A bare K, M or G means 1,000 to some tools and 1,024 to others, so it is refused. */
static const unit byte_units[] = {
    {"B|bytes", 1},     {"kB", 1e3},        {"MB", 1e6},        {"GB", 1e9},        {"TB", 1e12},
    {"KiB|Ki", 0x1p10}, {"MiB|Mi", 0x1p20}, {"GiB|Gi", 0x1p30}, {"TiB|Ti", 0x1p40}, {0}};
static const unit time_units[] = {{"us", 1e-3},    {"ms", 1},     {"s|sec", 1e3},
                                  {"m|min", 60e3}, {"h", 3600e3}, {0}};

static const struct {
    const char *examples;
    const unit *units;
    unit own; /* of a bare number, and of the value */
} quantities[] = {
    [FV_WHOLE] = {"a whole number such as 16384", no_units, {"", 1}},
    [FV_PIXELS] = {"pixels such as 1048576, 1280x720 or 2MP", pixel_units, {" pixels", 1}},
    [FV_BYTES] = {"a size such as 512MB or 2GiB", byte_units, {" bytes", 1}},
    [FV_RATE] = {"a number such as 30 or 0.5", no_units, {"", 1}},
    [FV_MILLISECONDS] = {"a time such as 250ms, 2s or 1min", time_units, {" ms", 1}},
    [FV_SECONDS] = {"a time such as 2.5, 250ms or 1min", time_units, {" s", 1e3}},
};

/* Reads a decimal number, which may have '_' between its digits, and the blanks around it. */
static bool read_decimal(const char **text, double *number)
{
    char plain[64], *end;
    size_t length = 0;
    const char *at = *text + strspn(*text, blanks);
    for (; *at && strchr("0123456789_.+-eE", *at) && length + 1 < sizeof plain; at++) {
        if (*at != '_')
            plain[length++] = *at;
    }
    plain[length] = '\0';
    *number = strtod(plain, &end);
    *text = at + strspn(at, blanks);
    return length && !*end;
}

static bool read_dimensions(const char *text, double *width, double *height)
{
    return read_decimal(&text, width) && tolower((unsigned char)*text++) == 'x' &&
           read_decimal(&text, height) && !*text && *height >= 0;
}

static bool read_quantity(const char *text, fv_quantity quantity, double *value)
{
    double height;
    if (quantity == FV_PIXELS && read_dimensions(text, value, &height)) {
        *value *= height;
        return true;
    }
    if (!read_decimal(&text, value))
        return false;
    const bool may_stand_alone = !fv_is_whole(quantity) || *value == floor(*value);
    for (const unit *u = quantities[quantity].units; u->names; u++) {
        if (fv_is_choice_in_any_case(u->names, text)) {
            *value = *value * u->scale / quantities[quantity].own.scale;
            return may_stand_alone || u->scale > 1;
        }
    }
    return !*text && may_stand_alone;
}

static bool looks_grouped(const char *text)
{
    const char *point = text + strspn(text, digits);
    return *point == '.' && strspn(point + 1, digits) == 3 && !point[4] && *text != '0';
}

fovea_status fv_refuse_ambiguous(const char *text, fovea_error *err)
{
    if (looks_grouped(text) || (text[0] == '0' && isdigit((unsigned char)text[1])))
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "\"%.120s\" is ambiguous: write it without leading zeros or thousands separators",
                       text);
    return FOVEA_OK;
}

static fovea_status refuse_outside(const char *text, const fv_interval *allowed, fovea_error *err)
{
    const char *unit_name = quantities[allowed->quantity].own.names;
    if (allowed->high == FV_UNBOUNDED)
        return fv_fail(err, FOVEA_BAD_REQUEST, "expected %s %.16g%s and at most 2^53, not \"%.120s\"",
                       allowed->above_low ? "more than" : "at least", allowed->low, unit_name, text);
    return fv_fail(err, FOVEA_BAD_REQUEST, "expected %s%.16g %s %.16g%s, not \"%.120s\"",
                   allowed->above_low ? "more than " : "", allowed->low,
                   allowed->above_low ? "and at most" : "to", allowed->high, unit_name, text);
}

fovea_status fv_read_number(const char *text, const fv_interval *allowed, double *value, fovea_error *err)
{
    const bool whole = fv_is_whole(allowed->quantity);
    if (whole && looks_grouped(text))
        return fv_refuse_ambiguous(text, err);
    if (!read_quantity(text, allowed->quantity, value))
        return fv_expected(quantities[allowed->quantity].examples, text, err);
    if (!fv_is_within(allowed, *value))
        return refuse_outside(text, allowed, err);
    if (whole)
        *value = round(*value);
    return FOVEA_OK;
}

fovea_status fv_read_size(const char *text, int most, int *width, int *height, fovea_error *err)
{
    const fv_interval side = {FV_WHOLE, .low = 1, .high = most};
    double across, down;
    if (!read_dimensions(text, &across, &down) || !fv_is_within(&side, across) ||
        !fv_is_within(&side, down) || across != floor(across) || down != floor(down))
        return fv_fail(err, FOVEA_BAD_REQUEST, "expected WIDTHxHEIGHT, each from 1 to %d, not \"%.120s\"",
                       most, text);
    *width = (int)across;
    *height = (int)down;
    return FOVEA_OK;
}

/* ---- Names ---- */

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

bool fv_is_spelt(const char *name, const char *typed, size_t length)
{
    size_t same = 0;
    while (same < length && name[same] && fold(typed[same]) == fold(name[same]))
        same++;
    return same == length && !name[same];
}

size_t fv_edit_distance(const char *name, const char *typed, size_t length)
{
    enum { LONGEST = 32 };
    const size_t name_length = strlen(name);
    if (FV_MAX(length, name_length) > LONGEST)
        return FV_MAX(length, name_length);

    size_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= length; i++) {
        for (size_t j = 0; j <= name_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t least = cost[i - 1][j - 1] + (fold(typed[i - 1]) != fold(name[j - 1]));
            least = FV_MIN(least, FV_MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && fold(typed[i - 1]) == fold(name[j - 2]) &&
                fold(typed[i - 2]) == fold(name[j - 1]))
                least = FV_MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[length][name_length];
}
