/* CURVE encryption, and which clients' keys are admitted. */
#ifndef FV_SERVER_ZMQ_ACCESS_H
#define FV_SERVER_ZMQ_ACCESS_H

#include "config/config.h"
#include "protocol/keys.h"

typedef struct fv_access {
    const char *path;                /* of the allow-list; null admits everyone */
    char (*keys)[FV_KEY_LENGTH + 1]; /* sorted */
    size_t count, capacity;
} fv_access;

/* Call before binding `socket`, and close even after a failure. */
fovea_status fv_access_open(fv_access *access, const fv_config *config, void *socket, fovea_error *err);
void fv_access_close(fv_access *access);

/* Reads the allow-list again. If that fails, it logs why and keeps the old one. */
void fv_access_reload(fv_access *access);

bool fv_access_allows(const fv_access *access, const char *key);

#endif
