/* From a request's header to what it asks for, checked against every rule that needs no model. */
#ifndef FV_PROTOCOL_PARSE_H
#define FV_PROTOCOL_PARSE_H

#include "base/error.h"
#include "protocol/request.h"

/* The payloads that came with a header. The items will point into the array, which the parser does not read.
 */
typedef struct fv_payload_list {
    const fovea_payload *at;
    size_t count;
} fv_payload_list;

/* Even on failure, `id` is set if the header has one, and the caller frees the request. */
fovea_status fv_wire_request_parse(fv_wire_request *request, const void *text, size_t bytes,
                                   fv_payload_list payloads, size_t max_items, fovea_error *err);
/* The same for a header that is already JSON, which the request takes over. */
fovea_status fv_wire_request_read(fv_wire_request *request, json_t *header, fv_payload_list payloads,
                                  size_t max_items, fovea_error *err);
void fv_wire_request_free(fv_wire_request *request);

#endif
