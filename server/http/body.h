/* From the body of POST /v1/embeddings to a request of the wire protocol, and the form of its reply. Any
 * thread may read a body. */
#ifndef FV_SERVER_HTTP_BODY_H
#define FV_SERVER_HTTP_BODY_H

#include "base/dtype.h"
#include "protocol/request.h"
#include "server/core/models.h"
#include "server/http/inputs.h"

/* How a reply writes each vector, in the order of the words that ask for it. */
typedef enum fv_api_encoding {
    FV_ENCODING_FLOAT,
    FV_ENCODING_BASE64,
    FV_ENCODING_BINARY,
    FV_ENCODING_UBINARY
} fv_api_encoding;

typedef struct fv_body {
    fv_wire_request wire; /* its payloads lie in the text that was read */
    fovea_payload *payloads;
    const fv_served_model *model;
    fv_api_encoding encoding;
    fv_dtype base64_dtype;

    /* A text is always cut at its end, and at the model's length. A client may have asked for something else,
     * and then the texts for which that matters are refused. */
    bool refuse_truncated;
    int most_tokens; /* if it is positive */

    const char *inputs_field; /* "input" or "messages" */
    bool is_list;             /* that field is an array of inputs */
} fv_body;

/* An error, with the field that it is about. */
typedef struct fv_body_error {
    fovea_error error;
    char param[24]; /* may be empty */
    bool unknown_model;
} fv_body_error;

/* Decodes `text` in place. `modality` holds unless the body names another. The caller frees *body even after
 * a failure. */
fovea_status fv_body_read(fv_body *body, fv_text text, fv_modality modality, const fv_models *models,
                          size_t max_items, fv_body_error *failure);
void fv_body_free(fv_body *body);

/* Fails if a text was cut otherwise than the client asked. */
fovea_status fv_body_check_cuts(const fv_body *body, const fovea_job *job, fv_body_error *failure);
/* Says which input an error is about. */
void fv_body_blame(const fv_body *body, size_t index, fv_body_error *failure);

#endif
