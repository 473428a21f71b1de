/* The texts, pictures and videos in a request's body, in each of the ways that clients spell them. */
#ifndef FV_SERVER_HTTP_INPUTS_H
#define FV_SERVER_HTTP_INPUTS_H

#include <fovea/fovea.h>
#include <jansson.h>

#include "server/http/json.h"

/* What a plain string is, unless it is a data: URI. */
typedef enum fv_modality { FV_MODALITY_UNSAID, FV_MODALITY_TEXT, FV_MODALITY_IMAGE } fv_modality;

/* It starts zeroed but for the first two members. The caller frees the last two, even after a failure. */
typedef struct fv_api_inputs {
    size_t max_items;
    fv_modality modality;
    json_t *items;           /* as the wire protocol describes them */
    fovea_payload *payloads; /* one for each, decoded in place in the body */
} fv_api_inputs;

/* These read the fields `input` and `messages`. After a failure, the size of `items` is the index of the
 * input at fault, which the message does not name. */
fovea_status fv_inputs_read_list(fv_api_inputs *inputs, fv_json input, fovea_error *err);
fovea_status fv_inputs_read_messages(fv_api_inputs *inputs, fv_json messages, fovea_error *err);

/* The error for a field of the wire protocol that asks for more than one vector of an input. */
fovea_status fv_inputs_refuse_field(const char *name, fovea_error *err);

#endif
