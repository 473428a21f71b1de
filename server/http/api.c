#include "server/http/api.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "server/http/keys.h"
#include "server/http/port.h"
#include "server/http/responses.h"

enum {
    IDLE_SECONDS = 75, /* longer than load balancers keep an idle connection, so that they close it first */
    GRACE_MS = 1000,   /* in which a new client can send its request, however crowded the port is */
};

static const unsigned char page[] = {
#include "page.html.inc" /* the build writes the bytes of page.html there */
    0};

#define PAGE_POLICY                                                                                    \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; " \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

struct fv_api {
    fv_http_port port;
    const char *key_file; /* null if no key is needed */
    fv_api_keys keys;
    fv_exchanges exchanges;
    bool heard; /* a request has come during this fv_api_serve */
};

typedef struct api_request {
    fv_api *api;
    fv_http_connection *connection;
    const fv_http_head *head;
    bool versioned;   /* the path begins with /v1 */
    const char *rest; /* of the path, after its route's */
} api_request;

/* Returns null, as a handler does that has responded. */
static void *refuse(const api_request *request, fv_api_error error)
{
    error.refusal = fv_core_refusal(request->api->exchanges.services.core, &error.refusal.error);
    fv_respond_error(request->api->port.http, request->connection, &error);
    return NULL;
}

static void *answer(const api_request *request, json_t *json)
{
    fv_respond_json(request->api->port.http, request->connection, json);
    return NULL;
}

/* ---- Handlers ---- */

static void *get_page(const api_request *request)
{
    request->api->port.http->respond(
        request->connection, &(fv_http_response){.status = 200,
                                                 .type = "text/html; charset=utf-8",
                                                 .body = strdup((const char *)page),
                                                 .bytes = sizeof page - 1,
                                                 .headers = {{"Content-Security-Policy", PAGE_POLICY}}});
    return NULL;
}

static void *get_health(const api_request *request)
{
    if (!fv_admission_is_draining(fv_core_admission(request->api->exchanges.services.core)))
        return answer(request, json_pack("{ss sI}", "status", "ok", "unix", (json_int_t)time(NULL)));
    /* A probe is not counted as a request that failed. */
    fv_respond_error(
        request->api->port.http, request->connection,
        &(fv_api_error){.refusal = {.error = fv_draining_error, .retry_after_ms = 1000, .draining = true}});
    return NULL;
}

/* OpenAI's clients need `owned_by`. Infinity's, which asks without /v1, fails on any owner but its own. */
static void *list_models(const api_request *request)
{
    const fv_models *models = request->api->exchanges.services.models;
    json_t *list = json_array();
    bool whole = true;
    for (size_t i = 0; i < models->count; i++)
        whole &= json_array_append_new(list, fv_describe_model(&models->at[i], request->versioned)) == 0;
    json_t *body = json_pack("{ss sO}", "object", "list", "data", whole ? list : NULL);
    json_decref(list);
    return answer(request, body);
}

static void *get_model(const api_request *request)
{
    const fv_served_model *model;
    fv_api_error error = {.param = "model", .status = 404, .code = "model_not_found"};
    if (fv_models_find(request->api->exchanges.services.models, request->rest, &model,
                       &error.refusal.error) != FOVEA_OK)
        return refuse(request, error);
    return answer(request, fv_describe_model(model, request->versioned));
}

static void *post_inputs(const api_request *request)
{
    return fv_exchange_begin(&request->api->exchanges, request->connection, request->head,
                             FV_MODALITY_UNSAID);
}

static void *post_pictures(const api_request *request)
{
    return fv_exchange_begin(&request->api->exchanges, request->connection, request->head, FV_MODALITY_IMAGE);
}

/* ---- Routes ---- */

typedef struct api_route {
    const char *path; /* with or without /v1 before it, and a slash after it */
    void *(*handle)(const api_request *request);
    bool post, needs_key;
    bool prefix; /* more must follow the path */
} api_route;

static const api_route routes[] = {
    {"", .handle = get_page},
    {"/health", .handle = get_health},
    {"/models", list_models, .needs_key = true},
    {"/models/", get_model, .needs_key = true, .prefix = true},
    {"/embeddings", post_inputs, .post = true, .needs_key = true},
    {"/embeddings_image", post_pictures, .post = true, .needs_key = true},
};

static const api_route *find_route(api_request *request)
{
    const char *path = request->head->path;
    request->versioned = !strncmp(path, "/v1/", 4) && path[4];
    path += request->versioned ? 3 : 0;
    for (const api_route *route = routes; route < routes + FV_COUNT(routes); route++) {
        const size_t length = strlen(route->path);
        if (strncmp(path, route->path, length) != 0)
            continue;
        request->rest = path + length;
        if (route->prefix || !*request->rest || !strcmp(request->rest, "/"))
            return route;
    }
    return NULL;
}

static void *on_request(void *user, fv_http_connection *connection, const fv_http_head *head)
{
    fv_api *api = user;
    api->heard = true;
    api_request request = {.api = api, .connection = connection, .head = head};
    const api_route *route = find_route(&request);
    fv_api_error error = {0};
    fovea_error *why = &error.refusal.error;
    if (!route) {
        error.status = 404;
        fv_error_set(
            why, FOVEA_BAD_REQUEST,
            "there is nothing at %.80s; the routes are POST /v1/embeddings, GET /v1/models and GET /health",
            head->path);
    } else if (route->post ? strcmp(head->method, "POST") != 0 : !fv_http_is_read(head)) {
        error = (fv_api_error){.status = 405, .allow = route->post ? "POST" : "GET, HEAD"};
        fv_error_set(why, FOVEA_BAD_REQUEST, "%.80s takes %s, not %.20s", head->path, error.allow,
                     head->method);
    } else if (route->needs_key && api->key_file && !fv_api_keys_allow(&api->keys, head->authorization)) {
        api->exchanges.services.metrics->denied_keys++;
        error = (fv_api_error){.status = 401, .code = "invalid_api_key"};
        fv_error_set(why, FOVEA_BAD_REQUEST,
                     "%s; send one of the server's keys (api_key_file) as \"Authorization: Bearer KEY\"",
                     head->authorization ? "the key is wrong" : "this server needs a key");
    } else {
        return route->handle(&request);
    }
    return refuse(&request, error);
}

/* ---- Opening and closing ---- */

static fovea_status guard(fv_api *api, const fv_address *address, const fv_config *config, fovea_error *err)
{
    if (!api->key_file && !config->insecure && !fv_address_is_loopback(address))
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "the API's address %s lies beyond loopback, where anyone who reaches the port can use the "
            "server, and CURVE does not cover it; pass --api-key-file, or --insecure",
            config->api);
    if (!api->key_file)
        return FOVEA_OK;
    FV_TRY(fv_api_keys_read(&api->keys, api->key_file, err));
    if (!api->keys.count)
        return fv_fail(
            err, FOVEA_BAD_REQUEST,
            "%s (api_key_file) holds no key; write one on a line, such as `openssl rand -hex 32` prints",
            api->key_file);
    return FOVEA_OK;
}

fovea_status fv_api_open(const fv_config *config, fv_api **api, fovea_error *err)
{
    fv_api *self = *api = malloc(sizeof *self);
    if (!self)
        return fv_fail_memory(err);
    *self = (fv_api){.key_file = config->api_key_file};
    const fv_http_setup setup = {.begin = on_request,
                                 .data = fv_exchange_data,
                                 .complete = fv_exchange_complete,
                                 .end = fv_exchange_end,
                                 .user = self,
                                 .max_connections = (unsigned)config->max_connections,
                                 .grace_ms = GRACE_MS,
                                 .idle_seconds =
                                     (unsigned)FV_MAX(IDLE_SECONDS, config->stall_timeout_ms / 1000)};
    fv_address address;
    FV_TRY(fv_address_parse(&address, config->api, err));
    FV_TRY(guard(self, &address, config, err));
    FV_TRY(fv_http_port_open(&self->port, address, &setup, err));
    fv_log(FV_LOG_INFO, "API on http://%s", self->port.address);
    return FOVEA_OK;
}

void fv_api_start(fv_api *api, const fv_api_services *services)
{
    if (api)
        api->exchanges = (fv_exchanges){.services = *services, .http = api->port.http};
}

void fv_api_stop(fv_api *api)
{
    if (api)
        fv_http_port_close(&api->port);
}

void fv_api_close(fv_api *api)
{
    if (api)
        free(api->keys.hashes);
    free(api);
}

/* ---- Serving ---- */

int fv_api_fd(const fv_api *api)
{
    return api ? api->port.http->fd(api->port.server) : -1;
}

long fv_api_wait_ms(const fv_api *api, long most)
{
    return api ? api->port.http->wait_ms(api->port.server, most) : most;
}

bool fv_api_serve(fv_api *api)
{
    if (!api)
        return false;
    api->heard = false;
    api->port.http->serve(api->port.server);
    return api->heard;
}

void fv_api_evict_stalled(fv_api *api)
{
    if (api)
        fv_exchanges_evict_stalled(&api->exchanges);
}

void fv_api_reload_keys(fv_api *api)
{
    if (!api || !api->key_file)
        return;
    fovea_error why;
    if (fv_api_keys_read(&api->keys, api->key_file, &why) == FOVEA_OK)
        fv_log(FV_LOG_INFO, "admitting %zu API keys from %s", api->keys.count, api->key_file);
    else
        fv_log(FV_LOG_ERROR, "keeping the old API keys: %s", why.message);
}

void fv_api_start_draining(fv_api *api)
{
    if (!api)
        return;
    api->port.http->stop_keeping_alive(api->port.server);
    fv_exchanges_refuse_receiving(&api->exchanges);
}

bool fv_api_flushed(const fv_api *api)
{
    return !api || LIST_EMPTY(&api->exchanges.connected);
}
