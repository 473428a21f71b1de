#include "protocol/keys.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

enum { LONGEST_LINE = 4096, MOST_LINES = 1 << 20 };

static const char blanks[] = " \t\r\n";

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, blanks);
}

/* What follows `name =`, or null if the line is about something else. */
static const char *value_of(const char *line, const char *name)
{
    if (strncmp(line, name, strlen(name)) != 0)
        return NULL;
    const char *equals = skip_blanks(line + strlen(name));
    return *equals == '=' ? skip_blanks(equals + 1) : NULL;
}

/* Z85 has neither quotes nor blanks. It does have '#', but no key starts with one. */
static bool read_key(const char *text, char key[FV_KEY_LENGTH + 1])
{
    const char *start = text + strspn(text, "\"'");
    if (strcspn(start, "\"' \t\r\n") != FV_KEY_LENGTH)
        return false;
    memcpy(key, start, FV_KEY_LENGTH);
    key[FV_KEY_LENGTH] = '\0';
    const char *rest = start + FV_KEY_LENGTH;
    rest = skip_blanks(rest + strspn(rest, "\"'"));
    uint8_t binary[FV_KEY_BYTES];
    return (!*rest || *rest == '#') && zmq_z85_decode(binary, key);
}

static bool is_heading(const char *line)
{
    const size_t length = strcspn(line, blanks);
    return length && (!strncmp(line, "curve", length) || !strncmp(line, "metadata", length));
}

static fovea_status scan_line(const char *line, fv_key_fn *found, void *user, fovea_error *err)
{
    const char *text = skip_blanks(line);
    const char *public_key = value_of(text, "public-key"), *secret_key = value_of(text, "secret-key");
    char key[FV_KEY_LENGTH + 1];
    if (!*text || *text == '#' || is_heading(text))
        return FOVEA_OK;
    if (read_key(public_key ? public_key : secret_key ? secret_key : text, key))
        return found(user, key, secret_key != NULL, err);
    if (!public_key && !secret_key && text > line && strstr(text, " ="))
        return FOVEA_OK; /* an entry under `metadata` */
    return fv_fail(err, FOVEA_BAD_REQUEST, "expected a key of %d Z85 characters, as `fovea keygen` writes",
                   FV_KEY_LENGTH);
}

static fovea_status scan_lines(FILE *file, const char *path, fv_key_fn *found, void *user, fovea_error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char line[LONGEST_LINE];
    for (int number = 1; fgets(line, sizeof line, file); number++) {
        if (number > MOST_LINES || (!strchr(line, '\n') && !feof(file)))
            return fv_fail(err, FOVEA_BAD_REQUEST, "%s:%d: this is not a UTF-8 text file of keys", path,
                           number);
        const size_t mark = strncmp(line, byte_order_mark, 3) ? 0 : 3;
        fovea_error why;
        if (scan_line(line + mark, found, user, &why) != FOVEA_OK)
            return fv_fail(err, why.status, "%s:%d: %s", path, number, why.message);
    }
    if (ferror(file))
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: cannot read it: %s", path, strerror(errno));
    return FOVEA_OK;
}

fovea_status fv_key_file_scan(const char *path, fv_key_fn *found, void *user, fovea_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: cannot open it: %s", path, strerror(errno));
    const fovea_status status = scan_lines(file, path, found, user, err);
    fclose(file);
    return status;
}

static fovea_status keep_in_pair(void *user, const char key[FV_KEY_LENGTH + 1], bool secret, fovea_error *err)
{
    fv_key_pair *pair = user;
    char *place = secret ? pair->secret_key : pair->public_key;
    if (*place)
        return fv_fail(err, FOVEA_BAD_REQUEST, "a second %s key, where one is expected",
                       secret ? "secret" : "public");
    memcpy(place, key, FV_KEY_LENGTH + 1);
    return FOVEA_OK;
}

fovea_status fv_key_pair_read(const char *path, fv_key_pair *pair, fovea_error *err)
{
    *pair = (fv_key_pair){0};
    FV_TRY(fv_key_file_scan(path, keep_in_pair, pair, err));
    if (!*pair->public_key)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s holds no public key; `fovea keygen` writes such files",
                       path);
    char derived[FV_KEY_LENGTH + 1];
    if (*pair->secret_key && zmq_curve_public(derived, pair->secret_key) == 0 &&
        strcmp(derived, pair->public_key) != 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s: its public key does not belong to its secret key", path);
    return FOVEA_OK;
}
