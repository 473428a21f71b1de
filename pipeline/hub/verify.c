#include "pipeline/hub/verify.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/checkpoint/layout.h"
#include "pipeline/checkpoint/safetensors.h"

enum { SHA256_DIGITS = 2 * crypto_hash_sha256_BYTES };

typedef struct sha256 {
    char hex[SHA256_DIGITS + 1];
} sha256;

static bool is_weights(const char *name)
{
    return fv_has_suffix(name, ".safetensors");
}

fovea_status fv_verify_format(const char *path, const char *name, fovea_error *err)
{
    if (is_weights(name))
        return fv_safetensors_check(path, err);
    if (!fv_has_suffix(name, ".json") || strstr(name, FV_TOKENIZER_FILE))
        return access(path, R_OK) == 0 ? FOVEA_OK : fv_fail_file("read", path, err);
    json_error_t syntax;
    json_t *document = json_load_file(path, JSON_DECODE_INT_AS_REAL, &syntax);
    if (!document)
        return fv_fail(err, FOVEA_BAD_REQUEST, "not JSON: %s", syntax.text);
    json_decref(document);
    return FOVEA_OK;
}

static fovea_status verify_size(const fv_blob *blob, const char *path, fovea_error *err)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return fv_fail_file("read", path, err);
    if ((uint64_t)file.st_size != fv_blob_bytes(blob))
        return fv_fail(err, FOVEA_INTERNAL, "the disk holds %lld bytes of it; expected %" PRIu64,
                       (long long)file.st_size, fv_blob_bytes(blob));
    return FOVEA_OK;
}

static sha256 finish(crypto_hash_sha256_state *state)
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    sha256 digest;
    crypto_hash_sha256_final(state, hash);
    sodium_bin2hex(digest.hex, sizeof digest.hex, hash, sizeof hash);
    return digest;
}

static fovea_status hash_file(const char *path, sha256 *digest, fovea_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fv_fail_file("read", path, err);
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    uint8_t block[1 << 16];
    for (size_t got; (got = fread(block, 1, sizeof block, file));)
        crypto_hash_sha256_update(&state, block, got);
    const fovea_status status = ferror(file) ? fv_fail_file("read", path, err) : FOVEA_OK;
    fclose(file);
    *digest = finish(&state);
    return status;
}

static fovea_status hash_more(void *state, const void *data, size_t bytes, fovea_error *err)
{
    (void)err;
    crypto_hash_sha256_update(state, data, bytes);
    return FOVEA_OK;
}

static fovea_status hash_remote(const fv_blob *blob, sha256 *digest, fovea_error *err)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    FV_TRY(fv_remote_read(blob->remote, blob->file, (fv_byte_range){0, blob->file->bytes}, hash_more, &state,
                          err));
    *digest = finish(&state);
    return FOVEA_OK;
}

/* A large file's ETag is its SHA-256. */
static bool has_published_hash(const fv_blob *blob)
{
    return !blob->extract && fv_is_hex(blob->file->etag, SHA256_DIGITS);
}

static fv_path record_path(const fv_blob *blob)
{
    return fv_path_of("%s.sha256", fv_blob_path(blob->into, blob->name).text);
}

fovea_status fv_verify_new(const fv_blob *blob, const char *path, fovea_error *err)
{
    sha256 found;
    FV_TRY(verify_size(blob, path, err));
    FV_TRY(hash_file(path, &found, err));
    if (has_published_hash(blob) && strcmp(found.hex, blob->file->etag) != 0)
        return fv_fail(err, FOVEA_INTERNAL, "what arrived does not have the SHA-256 %s", blob->file->etag);
    FV_TRY(fv_verify_format(path, blob->file->name, err));
    return blob->extract ? fv_write_text(blob->into, record_path(blob).text, found.hex, err) : FOVEA_OK;
}

/* Leaves the digest empty if nothing gives one, as for an extract that release 0.1.0 made. */
static fovea_status expected_hash(const fv_blob *blob, sha256 *digest, fovea_error *err)
{
    *digest = (sha256){""};
    if (has_published_hash(blob))
        memcpy(digest->hex, blob->file->etag, sizeof digest->hex);
    else if (blob->extract)
        fv_read_line(record_path(blob).text, digest->hex, sizeof digest->hex);
    else if (!is_weights(blob->file->name))
        return hash_remote(blob, digest, err);
    return FOVEA_OK;
}

fovea_status fv_verify_old(const fv_blob *blob, const char *path, bool *intact, fovea_error *err)
{
    *intact = false;
    if (verify_size(blob, path, NULL) != FOVEA_OK ||
        fv_verify_format(path, blob->file->name, NULL) != FOVEA_OK)
        return FOVEA_OK;
    sha256 expected, found;
    FV_TRY(expected_hash(blob, &expected, err));
    *intact =
        !expected.hex[0] || (hash_file(path, &found, NULL) == FOVEA_OK && !strcmp(found.hex, expected.hex));
    return FOVEA_OK;
}
