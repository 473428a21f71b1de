/* CURVE encryption, and the allow-list of clients' public keys. */
#ifndef FV_SERVER_ZMQ_ACCESS_H
#define FV_SERVER_ZMQ_ACCESS_H

#include "config/config.h"

typedef struct fv_access fv_access;

/* Checks the settings, reads the keys, and turns on CURVE for `socket`, which must not be bound yet. The
 * caller closes *access even after a failure. */
fovea_status fv_access_open(const fv_config *config, void *socket, fv_access **access, fovea_error *err);
/* Accepts null. */
void fv_access_close(fv_access *access);

/* Reads the allow-list again, if there is one. If that fails, it logs why and keeps the old one. */
void fv_access_reload(fv_access *access);

/* `key` is in Z85. Without an allow-list, every key is allowed. */
bool fv_access_allows(const fv_access *access, const char *key);

#endif
