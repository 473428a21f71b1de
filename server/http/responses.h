/* The API's responses in JSON, apart from the vectors. */
#ifndef FV_SERVER_HTTP_RESPONSES_H
#define FV_SERVER_HTTP_RESPONSES_H

#include "server/core/models.h"
#include "server/core/transport.h"
#include "server/http/module.h"

#define FV_JSON_TYPE "application/json"

/* An error in OpenAI's shape. */
typedef struct fv_api_error {
    fv_refusal refusal;
    const char *param; /* the field at fault; null or empty if there is none */
    /* Unless these are set, they follow from the refusal's status. */
    unsigned status;
    const char *code;
    const char *allow; /* for status 405: the methods that the path takes */
} fv_api_error;

void fv_respond_error(const fv_http_module *http, fv_http_connection *connection, const fv_api_error *error);
/* Takes over `json`, which is null if memory ran out. */
void fv_respond_json(const fv_http_module *http, fv_http_connection *connection, json_t *json);

/* An entry of /v1/models. Null if memory ran out. */
json_t *fv_describe_model(const fv_served_model *model, bool with_owner);

#endif
