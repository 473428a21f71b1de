/* The table of module "hub": single HTTP exchanges. libcurl and the libraries behind it take longer to load
 * than a small model does, so they stay out of the program until something must be downloaded. */
#ifndef FV_PIPELINE_HUB_HTTP_H
#define FV_PIPELINE_HUB_HTTP_H

#include "base/error.h"

enum { FV_HTTP_VERSION = 2 };

typedef struct fv_http_client fv_http_client; /* keeps connections open between exchanges */

typedef struct fv_http_exchange {
    const char *url;
    const char *token; /* optional */
    const char *range; /* optional: "FIRST-LAST" */
    void *user;
    void (*header)(void *user, const char *name, const char *value);
    /* Null for a HEAD request. Sees only a body of status 200 or 206, and returns false to give up. */
    bool (*body)(void *user, long status, const void *data, size_t bytes);

    long status;
    const char *redirect; /* absolute, or null; it is not followed, and lasts until the next exchange */
} fv_http_exchange;

typedef struct fv_http_settings {
    const char *ca_file, *ca_folder;    /* optional */
    long head_timeout_s, get_timeout_s; /* for connecting, and for a silence */
} fv_http_settings;

typedef struct fv_http_ops {
    fv_http_client *(*open)(const fv_http_settings *settings, fovea_error *err);
    void (*close)(fv_http_client *http);
    /* Fails only if no whole response came: with FOVEA_BUSY if the network is to blame, and may recover. */
    fovea_status (*exchange)(fv_http_client *http, fv_http_exchange *exchange, fovea_error *err);
} fv_http_ops;

#endif
