#include "server/http/keys.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"

static void hash(unsigned char out[32], const char *key, size_t length)
{
    crypto_generichash(out, 32, (const unsigned char *)key, length, NULL, 0);
}

/* `number` is the line's. No message shows a key. */
static fovea_status add_line(fv_api_keys *keys, const char *line, size_t number, fovea_error *err)
{
    const char *key = line + strspn(line, SPACE);
    const size_t length = strcspn(key, SPACE);
    if (!length || *key == '#')
        return FOVEA_OK;
    if (key[length + strspn(key + length, SPACE)])
        return fv_fail(err, FOVEA_BAD_REQUEST, "line %zu has a space inside it, but must be one key", number);
    void *hashes = realloc(keys->hashes, (keys->count + 1) * sizeof *keys->hashes);
    if (!hashes)
        return fv_fail_memory(err);
    keys->hashes = hashes;
    hash(keys->hashes[keys->count++], key, length);
    return FOVEA_OK;
}

static fovea_status read_lines(fv_api_keys *keys, FILE *file, fovea_error *err)
{
    char *line = NULL;
    size_t capacity = 0;
    fovea_status status = FOVEA_OK;
    for (size_t number = 1; status == FOVEA_OK && getline(&line, &capacity, file) >= 0; number++)
        status = add_line(keys, line, number, err);
    if (status == FOVEA_OK && ferror(file))
        status = fv_fail(err, FOVEA_BAD_REQUEST, "%s", strerror(errno));
    free(line);
    return status;
}

fovea_status fv_api_keys_read(fv_api_keys *keys, const char *path, fovea_error *err)
{
    FILE *file = fopen(path, "re");
    fv_api_keys fresh = {0};
    const fovea_status status =
        file ? read_lines(&fresh, file, err) : fv_fail(err, FOVEA_BAD_REQUEST, "%s", strerror(errno));
    if (file)
        fclose(file);
    if (status != FOVEA_OK) {
        free(fresh.hashes);
        return fv_fail(err, status, "cannot read the API's keys from %s (api_key_file): %s", path,
                       err->message);
    }
    free(keys->hashes);
    *keys = fresh;
    return FOVEA_OK;
}

bool fv_api_keys_allow(const fv_api_keys *keys, const char *authorization)
{
    if (!authorization || strncasecmp(authorization, "Bearer ", 7) != 0)
        return false;
    const char *key = authorization + 7 + strspn(authorization + 7, SPACE);
    unsigned char given[sizeof *keys->hashes];
    size_t length = strlen(key);
    while (length && strchr(SPACE, key[length - 1]))
        length--;
    hash(given, key, length);
    bool found = false;
    for (size_t i = 0; i < keys->count; i++)
        found |= sodium_memcmp(given, keys->hashes[i], sizeof given) == 0;
    return found;
}
