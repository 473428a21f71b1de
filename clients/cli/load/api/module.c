/* Module "api_client": a load test's transport for the HTTP API. Each request in flight has a connection of
 * its own, which libcurl keeps open for the next. Nothing is sent twice. */
#include <curl/curl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/module.h"
#include "clients/cli/load/api/messages.h"
#include "clients/cli/load/transport.h"

enum { URL_SIZE = 512, NAME_SIZE = 4096, MAX_RESPONSE_BYTES = 1 << 28, KEPT_CONNECTIONS = 1 << 16 };
enum { CONNECT_PAUSE_MS = 50, DEFAULT_CONNECT_MS = 5000, LONGEST_POLL_MS = 1000 };

typedef struct api_client {
    CURLM *multi;
    struct curl_slist *headers;
    char base[URL_SIZE]; /* ends with /v1, unless the user gave another path */
    double timeout_ms;
    size_t pending;
    char model[NAME_SIZE], fingerprint[128], numerics[256];
    fovea_server_info info;
} api_client;

typedef struct transfer {
    fovea_reply reply; /* comes first, so that free_reply can find the transfer */
    CURL *easy;
    char *request, *response;
    size_t inputs, response_bytes;
    json_t *body;
    double start_ms;
} transfer;

static void free_reply(fovea_reply *reply)
{
    transfer *self = (transfer *)reply;
    if (!self)
        return;
    curl_easy_cleanup(self->easy);
    fv_api_free_arrays(reply);
    json_decref(self->body);
    free(self->request);
    free(self->response);
    free(self);
}

/* ---- Sending ---- */

static size_t gather(char *data, size_t size, size_t count, void *user)
{
    transfer *self = user;
    const size_t bytes = size * count, total = self->response_bytes + bytes;
    char *grown = total <= MAX_RESPONSE_BYTES ? realloc(self->response, total + 1) : NULL;
    if (!grown)
        return 0;
    memcpy(grown + self->response_bytes, data, bytes);
    self->response = grown;
    self->response_bytes = total;
    return bytes;
}

/* Posts the query, or without one asks for the list of models. */
static fovea_status start(api_client *self, const fovea_query *query, double timeout_ms, fovea_error *err)
{
    transfer *next = calloc(1, sizeof *next);
    if (!next)
        return fv_fail_memory(err);
    next->reply = (fovea_reply){.attempts = 1, .endpoint = self->base};
    next->start_ms = fv_now_ms();
    CURL *easy = next->easy = curl_easy_init();
    if (query) {
        size_t bytes = 0;
        next->reply.tag = query->tag;
        next->inputs = query->file_count;
        next->request = fv_api_encode_request(query, self->model, &bytes);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)bytes);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, next->request);
    }
    char url[URL_SIZE + 16];
    snprintf(url, sizeof url, "%s/%s", self->base, query ? "embeddings" : "models");
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* the test is of the server alone */
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)ceil(timeout_ms));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, self->headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, gather);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, next);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, next);
    if (!easy || (query && !next->request) || curl_multi_add_handle(self->multi, easy) != CURLM_OK) {
        free_reply(&next->reply);
        return fv_fail_memory(err);
    }
    int running;
    curl_multi_perform(self->multi, &running);
    self->pending++; /* NOLINT(clang-analyzer-unix.Malloc): libcurl holds the transfer */
    return FOVEA_OK;
}

static fovea_status send_query(void *client, const fovea_query *query, fovea_error *err)
{
    return start(client, query, ((api_client *)client)->timeout_ms, err);
}

/* ---- Receiving ---- */

static fovea_reply *finish(api_client *self, CURL *easy, CURLcode result)
{
    transfer *done;
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &done);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_multi_remove_handle(self->multi, easy);
    self->pending--;

    fovea_reply *reply = &done->reply;
    reply->elapsed_ms = fv_now_ms() - done->start_ms;
    done->body = json_loadb(done->response, done->response_bytes, 0, NULL);
    reply->lost = result != CURLE_OK && status < 400; /* a refusal may come before the body has been sent */
    if (reply->lost)
        fv_error_set(&reply->error, FOVEA_DEADLINE, "%s: %s", self->base, curl_easy_strerror(result));
    else if (status != 200)
        fv_api_decode_error(status, done->body, &reply->error);
    else if (done->inputs)
        fv_api_decode_reply(done->body, done->inputs, reply);
    if (reply->count && !*self->fingerprint) {
        snprintf(self->fingerprint, sizeof self->fingerprint, "%s", reply->fingerprint);
        snprintf(self->numerics, sizeof self->numerics, "%s", reply->numerics);
    }
    return reply;
}

static fovea_reply *receive(void *client, double wait_ms)
{
    api_client *self = client;
    const double until_ms = wait_ms >= 0 ? fv_now_ms() + wait_ms : self->pending ? INFINITY : 0;
    for (;;) {
        int others;
        curl_multi_perform(self->multi, &others);
        const CURLMsg *message = curl_multi_info_read(self->multi, &others);
        if (message)
            return finish(self, message->easy_handle, message->data.result);
        const double left_ms = until_ms - fv_now_ms();
        if (left_ms <= 0)
            return NULL;
        curl_multi_poll(self->multi, NULL, 0, (int)fmin(ceil(left_ms), LONGEST_POLL_MS), NULL);
    }
}

static size_t count_pending(const void *client)
{
    return ((const api_client *)client)->pending;
}

/* ---- Opening and closing ---- */

/* Waits for the server's list of models, and takes the first unless one is named. */
static fovea_status await_server(api_client *self, const fovea_client_options *options, fovea_error *err)
{
    const double wait_ms = options->connect_timeout_ms > 0 ? options->connect_timeout_ms : DEFAULT_CONNECT_MS;
    const double until_ms = fv_now_ms() + wait_ms;
    for (;; poll(NULL, 0, CONNECT_PAUSE_MS)) {
        FV_TRY(start(self, NULL, wait_ms, err));
        fovea_reply *reply = receive(self, -1);
        const json_t *first = json_array_get(json_object_get(((transfer *)reply)->body, "data"), 0);
        const char *model = options->model ? options->model : json_string_value(json_object_get(first, "id"));
        snprintf(self->model, sizeof self->model, "%s", model ? model : "");
        fv_sanitize_text(self->model);
        const fovea_error error = reply->error;
        free_reply(reply);
        if (error.status == FOVEA_OK)
            return *self->model ? FOVEA_OK
                                : fv_fail(err, FOVEA_INTERNAL, "%s/models lists no model", self->base);
        if (error.status == FOVEA_BAD_REQUEST)
            return fv_fail(err, error.status, "%s/models: %s", self->base, error.message);
        if (fv_now_ms() >= until_ms)
            return fv_fail(err, FOVEA_DEADLINE, "no server was ready within %.0f ms: %s", wait_ms,
                           error.message);
    }
}

static fovea_status set_base(api_client *self, const char *url, fovea_error *err)
{
    const char *path = strchr(strstr(url, "://") + 3, '/');
    const int length = (int)strlen(url) - (path && url[strlen(url) - 1] == '/');
    if (snprintf(self->base, sizeof self->base, "%.*s%s", length, url, path && path[1] ? "" : "/v1") >=
        URL_SIZE)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the URL must be shorter than %d bytes", URL_SIZE);
    return FOVEA_OK;
}

static bool add_header(api_client *self, const char *name, const char *value)
{
    char *line;
    if (asprintf(&line, "%s%s", name, value) < 0)
        return false;
    struct curl_slist *longer = curl_slist_append(self->headers, line);
    free(line);
    self->headers = longer ? longer : self->headers;
    return longer;
}

static void close_client(void *client)
{
    api_client *self = client;
    if (!self)
        return;
    curl_multi_cleanup(self->multi);
    curl_slist_free_all(self->headers);
    free(self);
    curl_global_cleanup();
}

static fovea_status connect_client(api_client *self, const fv_load_target *target, fovea_error *err)
{
    self->timeout_ms = target->options.timeout_ms;
    self->info = (fovea_server_info){
        .model = self->model, .fingerprint = self->fingerprint, .numerics = self->numerics};
    self->multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    /* The empty Expect saves a round trip before each large body. */
    if (!self->multi || !add_header(self, "Content-Type: ", "application/json") ||
        !add_header(self, "Expect:", "") ||
        (target->api_key && !add_header(self, "Authorization: Bearer ", target->api_key)))
        return fv_fail_memory(err);
    curl_multi_setopt(self->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    FV_TRY(set_base(self, target->options.endpoints[0], err));
    return await_server(self, &target->options, err);
}

static fovea_status open_client(const fv_load_target *target, void **client, fovea_error *err)
{
    api_client *self = calloc(1, sizeof *self);
    const fovea_status status = self ? connect_client(self, target, err) : fv_fail_memory(err);
    if (status == FOVEA_OK)
        *client = self;
    else
        close_client(self);
    return status;
}

static const fovea_server_info *describe(const void *client)
{
    return &((const api_client *)client)->info;
}

static const fv_load_transport transport = {
    fv_api_encode_input, open_client, close_client, describe, send_query, receive, count_pending, free_reply,
};

FV_MODULE(FV_LOAD_TRANSPORT_VERSION, &transport);
