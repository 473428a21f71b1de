/* Base64, decoded in place. libsodium's decoder takes constant time, which makes it too slow for photos. */
#ifndef FV_SERVER_HTTP_BASE64_H
#define FV_SERVER_HTTP_BASE64_H

#include "base/error.h"

/* Takes the standard alphabet and the one for URLs, with or without padding and white space. On success it
 * lowers *bytes to the decoded size. */
fovea_status fv_base64_decode(char *text, size_t *bytes, fovea_error *err);

#endif
