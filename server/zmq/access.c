#include "server/zmq/access.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zmq.h>

#include "base/log.h"
#include "protocol/keys.h"

struct fv_access {
    const char *path;                /* of the allow-list, or null if there is none */
    char (*keys)[FV_KEY_LENGTH + 1]; /* sorted */
    size_t count, capacity;
};

/* ---- The allow-list ---- */

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static fovea_status add_key(void *user, const char key[FV_KEY_LENGTH + 1], bool secret, fovea_error *err)
{
    fv_access *access = user;
    if (secret)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "a secret key, which only its client should have; curve_clients takes .key files");
    if (access->count == access->capacity) {
        const size_t capacity = 2 * access->capacity + 16;
        void *keys = realloc(access->keys, capacity * sizeof *access->keys);
        if (!keys)
            return fv_fail_memory(err);
        access->keys = keys;
        access->capacity = capacity;
    }
    memcpy(access->keys[access->count++], key, sizeof *access->keys);
    return FOVEA_OK;
}

static fovea_status read_folder(fv_access *access, DIR *folder, fovea_error *err)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *extension = strrchr(entry->d_name, '.');
        if (entry->d_name[0] == '.' || !extension || strcmp(extension, ".key") != 0)
            continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", access->path, entry->d_name);
        FV_TRY(fv_key_file_scan(path, add_key, access, err));
    }
    return FOVEA_OK;
}

static fovea_status read_list(fv_access *access, fovea_error *err)
{
    DIR *folder = opendir(access->path);
    const fovea_status status =
        folder ? read_folder(access, folder, err) : fv_key_file_scan(access->path, add_key, access, err);
    if (folder)
        closedir(folder);
    FV_TRY(status);
    if (access->count)
        qsort(access->keys, access->count, sizeof *access->keys, compare_keys);
    fv_log(access->count ? FV_LOG_INFO : FV_LOG_WARNING, "admitting %zu client keys from %s", access->count,
           access->path);
    return FOVEA_OK;
}

void fv_access_reload(fv_access *access)
{
    if (!access->path)
        return;
    fv_access fresh = {.path = access->path};
    fovea_error why;
    if (read_list(&fresh, &why) == FOVEA_OK) {
        free(access->keys);
        *access = fresh;
    } else {
        free(fresh.keys);
        fv_log(FV_LOG_ERROR, "keeping the old client keys: %s", why.message);
    }
}

bool fv_access_allows(const fv_access *access, const char *key)
{
    return !access->path ||
           (access->count && bsearch(key, access->keys, access->count, sizeof *access->keys, compare_keys));
}

/* ---- The server's own key ---- */

static fovea_status encrypt_socket(void *socket, const char *path, fovea_error *err)
{
    fv_key_pair pair;
    FV_TRY(fv_key_pair_read(path, &pair, err));
    if (!*pair.secret_key)
        return fv_fail(err, FOVEA_BAD_REQUEST, "%s holds no secret key; curve_key takes the .key_secret file",
                       path);
    struct stat file;
    if (stat(path, &file) == 0 && file.st_mode & S_IROTH)
        fv_log(FV_LOG_WARNING, "every user may read the secret key in %s", path);

    const int on = 1;
    if (zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &on, sizeof on) != 0 ||
        zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, pair.secret_key, sizeof pair.secret_key) != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "this libzmq has no CURVE: %s", zmq_strerror(errno));
    fv_log(FV_LOG_INFO, "encrypting with CURVE; the server's public key is %s", pair.public_key);
    return FOVEA_OK;
}

fovea_status fv_access_open(const fv_config *config, void *socket, fv_access **access, fovea_error *err)
{
    fv_access *self = *access = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_access){.path = config->curve_clients};
    if (config->curve_clients && !config->curve_key)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "curve_clients needs curve_key, the server's own; `fovea keygen` makes one");
    if (config->curve_key && !config->curve_clients && !config->insecure)
        return fv_fail(err, FOVEA_BAD_REQUEST,
                       "curve_key alone would admit anyone who knows the server's public key; name the "
                       "clients' keys in curve_clients, or pass --insecure");
    if (config->curve_key)
        FV_TRY(encrypt_socket(socket, config->curve_key, err));
    return self->path ? read_list(self, err) : FOVEA_OK;
}

void fv_access_close(fv_access *access)
{
    if (access)
        free(access->keys);
    free(access);
}
