/* The keys that open the API. */
#ifndef FV_SERVER_HTTP_KEYS_H
#define FV_SERVER_HTTP_KEYS_H

#include "base/error.h"

/* Only their hashes are kept. The owner frees `hashes`. */
typedef struct fv_api_keys {
    unsigned char (*hashes)[32];
    size_t count;
} fv_api_keys;

/* Reads a file with a key on each line, apart from blank lines and those that begin with '#'. On success its
 * keys replace the old ones. */
fovea_status fv_api_keys_read(fv_api_keys *keys, const char *path, fovea_error *err);
/* `authorization` is that header's value, or null. The time taken tells nothing about the keys. */
bool fv_api_keys_allow(const fv_api_keys *keys, const char *authorization);

#endif
