/* The bodies of /v1/embeddings, from a query and to a reply. */
#ifndef FV_CLI_API_MESSAGES_H
#define FV_CLI_API_MESSAGES_H

#include <fovea/client.h>
#include <jansson.h>

#include "base/error.h"

/* Replaces a file's malloc'd bytes by one element of `input`: a text as a JSON string, and a picture or
 * video as a data: URI. */
fovea_status fv_api_encode_input(fovea_file *file, const char *type, fovea_error *err);

/* The request for a query whose files are such elements. The caller frees it. Null if memory ran out. */
char *fv_api_encode_request(const fovea_query *query, const char *model, size_t *bytes);

/* The error of a response whose status is not 200. `body` is null if it was not JSON. */
fovea_status fv_api_decode_error(long http_status, const json_t *body, fovea_error *err);

/* Fills a zeroed reply with the answer for `count` inputs. Its strings belong to `body`. */
void fv_api_decode_reply(const json_t *body, size_t count, fovea_reply *reply);
void fv_api_free_arrays(fovea_reply *reply);

#endif
