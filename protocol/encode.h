/* From the protocol's values to JSON. */
#ifndef FV_PROTOCOL_ENCODE_H
#define FV_PROTOCOL_ENCODE_H

#include <fovea/client.h>
#include <jansson.h>

#include "base/error.h"

/* The header that asks for `query`, without the fields that are at their defaults. `id` may be null. Whether
 * the values keep the protocol's rules is for the parser to say. */
fovea_status fv_encode_query(const fovea_query *query, const char *id, json_t **header, fovea_error *err);

/* These return null on failure. */

/* One object with those fields of a query and of an item that can change an array. */
json_t *fv_encode_options(const fovea_query *query, const fovea_query_item *item);
/* A JSON string of any text, such as a path, with '?' for control characters and broken UTF-8. */
json_t *fv_json_text(const char *text);
/* The word at place `index` among `choices`. */
json_t *fv_encode_choice(const char *choices, int index);
/* What every server of this release lists under `features`. */
json_t *fv_encode_features(void);

/* Takes over `value`, and returns the array. If that fails the array is freed, so that none lacks an entry.
 */
json_t *fv_json_append(json_t *array, json_t *value);

json_t *fv_encode_labels(const char *const *labels, int count);

#endif
