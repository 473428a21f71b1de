/* How fovea reports failure: a function returns a status and, unless that is FOVEA_OK, explains it in the
 * caller's fovea_error. */
#ifndef FOVEA_ERROR_H
#define FOVEA_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

#define FOVEA_API __attribute__((visibility("default")))

/* These are also the wire protocol's error codes. */
typedef enum fovea_status {
    FOVEA_OK,
    FOVEA_BAD_REQUEST, /* malformed arguments, settings or checkpoint */
    FOVEA_BAD_MEDIA,   /* a damaged picture or video */
    FOVEA_UNSUPPORTED, /* well formed, but not something this build or model does */
    FOVEA_TOO_LARGE,   /* could never fit a limit */
    FOVEA_BUSY,        /* would fit later */
    FOVEA_DEADLINE,
    FOVEA_CANCELLED,
    FOVEA_MISMATCH, /* not the fingerprint that was asked for */
    FOVEA_INTERNAL,
} fovea_status;

typedef struct fovea_error {
    fovea_status status;
    char message[508]; /* valid UTF-8 without control characters; names the value and the rule */
} fovea_error;

/* "ok", "bad_request" and so on. */
FOVEA_API const char *fovea_status_name(fovea_status status);

#ifdef __cplusplus
}
#endif
#endif
