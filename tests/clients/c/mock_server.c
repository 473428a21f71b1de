#include "tests/clients/c/mock_server.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>
#include <zmq.h>

typedef struct request {
    char peer[256], script[1024];
    int peer_bytes;
    json_t *header;
} request;

static bool has_more(void *socket)
{
    int more = 0;
    zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    return more;
}

/* Takes over `body`. */
static void answer(mock_server *self, const request *asked, const char *id_key, json_t *body)
{
    static const char zeros[256];
    json_t *frames = json_incref(json_object_get(body, "frames"));
    const size_t count = json_array_size(frames);
    json_object_del(body, "frames");
    json_object_set(body, "id", json_object_get(asked->header, id_key));
    json_object_set_new(body, "fingerprint", json_string(self->fingerprint));
    json_object_set_new(body, "queued_patches", json_integer(self->queued_patches));
    char *text = json_dumps(body, 0);
    assert(text);
    zmq_send(self->socket, asked->peer, (size_t)asked->peer_bytes, ZMQ_SNDMORE);
    zmq_send(self->socket, text, strlen(text), count ? ZMQ_SNDMORE : 0);
    for (size_t i = 0; i < count; i++)
        zmq_send(self->socket, zeros, (size_t)json_integer_value(json_array_get(frames, i)),
                 i + 1 < count ? ZMQ_SNDMORE : 0);
    free(text);
    json_decref(frames);
    json_decref(body);
}

static void embed(mock_server *self, request *asked)
{
    self->deadline_ms = json_number_value(json_object_get(asked->header, "deadline_ms"));
    const bool holding = self->holding;
    self->embeds++;
    if (self->draining || self->refusals > 0) {
        self->refusals -= !self->draining;
        answer(self, asked, "id",
               json_pack("{s{ss si sb}}", "error", "code", "busy", "retry_after_ms", MOCK_RETRY_AFTER_MS,
                         "draining", self->draining));
    } else if (!holding && !*asked->script) {
        answer(self, asked, "id",
               json_pack("{s[{s[i] ss s[iii]}] s[i]}", "items", "shape", 2, "dtype", "f32", "grid_thw", 1, 1,
                         MOCK_PATCHES, "frames", 8));
    } else if (!holding) {
        for (char *rest = asked->script, *message; (message = strsep(&rest, "|"));)
            answer(self, asked, "id", json_loads(message, 0, NULL));
    }
}

static void serve_one(mock_server *self)
{
    request asked = {0};
    char text[1024] = "";
    asked.peer_bytes = zmq_recv(self->socket, asked.peer, sizeof asked.peer, 0);
    if (asked.peer_bytes < 0)
        return;
    zmq_recv(self->socket, text, sizeof text - 1, 0);
    while (has_more(self->socket))
        zmq_recv(self->socket, asked.script, sizeof asked.script - 1, 0);
    if (self->deaf)
        return;
    asked.header = json_loads(text, 0, NULL);
    const char *op = json_string_value(json_object_get(asked.header, "op"));
    if (!op) {
        embed(self, &asked);
    } else if (!strcmp(op, "info")) {
        answer(self, &asked, "id",
               json_pack("{s{si si} sb}", "limits", "max_items", 2, "max_request_bytes", 1000, "draining",
                         self->draining));
        self->infos++;
    } else {
        self->cancels++;
        answer(self, &asked, "target", json_pack("{s{ss}}", "error", "code", "cancelled"));
    }
    json_decref(asked.header);
}

static void *serve(void *argument)
{
    mock_server *self = argument;
    while (self->running)
        serve_one(self);
    return NULL;
}

void mock_start(mock_server *mock)
{
    const int wait_ms = 5, linger_ms = 0;
    mock->context = zmq_ctx_new();
    mock->socket = zmq_socket(mock->context, ZMQ_ROUTER);
    mock->running = true;
    if (zmq_setsockopt(mock->socket, ZMQ_RCVTIMEO, &wait_ms, sizeof wait_ms) ||
        zmq_setsockopt(mock->socket, ZMQ_LINGER, &linger_ms, sizeof linger_ms) ||
        zmq_bind(mock->socket, mock->endpoint) ||
        zmq_getsockopt(mock->socket, ZMQ_LAST_ENDPOINT, mock->endpoint, &(size_t){sizeof mock->endpoint}) ||
        pthread_create(&mock->thread, NULL, serve, mock))
        abort();
}

void mock_stop(mock_server *mock)
{
    if (!mock->running)
        return;
    mock->running = false;
    pthread_join(mock->thread, NULL);
    zmq_close(mock->socket);
    zmq_ctx_term(mock->context);
}
