#include "server/http/responses.h"

#include <math.h>
#include <string.h>

#include "protocol/encode.h"

static fv_http_response json_response(unsigned status, json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(json);
    return (fv_http_response){
        .status = status, .type = FV_JSON_TYPE, .body = text, .bytes = text ? strlen(text) : 0};
}

void fv_respond_json(const fv_http_module *http, fv_http_connection *connection, json_t *json)
{
    const fv_http_response response = json_response(200, json);
    http->respond(connection, &response);
}

/* ---- Errors ---- */

/* OpenAI's clients try again after 408, 409, 429 and 5xx, so no lasting error may have one of those. */
static unsigned http_status(const fv_refusal *refusal)
{
    switch (refusal->error.status) {
    case FOVEA_TOO_LARGE: return 413;
    case FOVEA_MISMATCH: return 412;
    case FOVEA_BUSY: return refusal->draining ? 503 : 429;
    case FOVEA_CANCELLED: return 503;
    case FOVEA_DEADLINE: return 504;
    case FOVEA_INTERNAL: return 500;
    default: return 400;
    }
}

static const char *error_type(unsigned status)
{
    return status >= 500 ? "server_error" : status == 429 ? "rate_limit_error" : "invalid_request_error";
}

void fv_respond_error(const fv_http_module *http, fv_http_connection *connection, const fv_api_error *error)
{
    const fv_refusal *refusal = &error->refusal;
    const unsigned status = error->status ? error->status : http_status(refusal);
    const char *message = refusal->error.message,
               *param = error->param && *error->param ? error->param : NULL;
    const char *code = error->code ? error->code : fovea_status_name(refusal->error.status);
    /* Jina's clients read `detail`. */
    fv_http_response response =
        json_response(status, json_pack("{s{ss ss ss? ss} ss}", "error", "message", message, "type",
                                        error_type(status), "param", param, "code", code, "detail", message));
    char seconds[16], ms[16];
    if (status == 429 || status == 503) {
        snprintf(seconds, sizeof seconds, "%.0f", ceil(refusal->retry_after_ms / 1e3));
        snprintf(ms, sizeof ms, "%.0f", refusal->retry_after_ms);
        response.headers[0] = (fv_http_header){"Retry-After", seconds};
        response.headers[1] = (fv_http_header){"Retry-After-Ms", ms};
    } else if (status == 401) {
        response.headers[0] = (fv_http_header){"WWW-Authenticate", "Bearer"};
    } else if (error->allow) {
        response.headers[0] = (fv_http_header){"Allow", error->allow};
    }
    http->respond(connection, &response);
}

/* ---- Models ---- */

/* `stats` and `capabilities` are Infinity's. */
json_t *fv_describe_model(const fv_served_model *model, bool with_owner)
{
    const fovea_info *info = model->info;
    const bool text = info->max_text_tokens > 0;
    return json_pack(
        "{so ss si ss* s{} s[s*s] ss ss ss si si ss* so* so*}", "id", fv_json_text(model->name), "object",
        "model", "created", 0, "owned_by", with_owner ? "fovea" : NULL, "stats", "capabilities",
        text ? "embed" : NULL, "image_embed", "family", info->family, "fingerprint", info->fingerprint,
        "numerics", info->numerics, "dimensions", info->dim, "max_text_tokens", info->max_text_tokens,
        "text_fingerprint", text ? info->text_fingerprint : NULL, "logit_scale",
        text ? json_real(info->logit_scale) : NULL, "logit_bias", text ? json_real(info->logit_bias) : NULL);
}
