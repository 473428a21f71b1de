/* CURVE keys in files. The format is that of ZeroMQ's certificates, so czmq and pyzmq read and write the same
 * files; only the lines `public-key = "…"` and `secret-key = "…"` count. A line that holds nothing but a key
 * is a public key too. */
#ifndef FV_PROTOCOL_KEYS_H
#define FV_PROTOCOL_KEYS_H

#include "base/error.h"

enum { FV_KEY_BYTES = 32, FV_KEY_LENGTH = 40 /* in Z85, as libzmq's socket options take it */ };

typedef struct fv_key_pair {
    char public_key[FV_KEY_LENGTH + 1];
    char secret_key[FV_KEY_LENGTH + 1]; /* empty if the file has none */
} fv_key_pair;

/* Reads a file that holds one public key, and perhaps its secret key. */
fovea_status fv_key_pair_read(const char *path, fv_key_pair *pair, fovea_error *err);

typedef fovea_status fv_key_fn(void *user, const char key[FV_KEY_LENGTH + 1], bool secret, fovea_error *err);

/* Calls `found` for each key in a file. No message ever quotes the file, since it may hold a secret. */
fovea_status fv_key_file_scan(const char *path, fv_key_fn *found, void *user, fovea_error *err);

#endif
